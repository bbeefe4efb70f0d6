/** Cyrillic and Greek letters, and beneath them the Latin letters that they pass for. */
const foreign = "АВЕЅІЈКМНОРСТХУаеѕіјорсхуԁһӏԛԝΑΒΕΖΗΙΚΜΝΟΡΤΥΧαινορı"
const latin = "ABESIJKMHOPCTXYaesijopcxydhlqwABEZHIKMNOPTYXaivopi"
const foreignLetter = new RegExp(`[${foreign}]`, "g")

// U+2800 is the blank Braille pattern.
const unseen = /[\p{White_Space}\p{Default_Ignorable_Code_Point}\p{Cf}\u2800]/gu

const toLatin = (text: string) =>
  text.replace(foreignLetter, (letter) => latin.charAt(foreign.indexOf(letter)))

/**
 * What is left of a name without its letter case, spaces, invisible characters and variant letter forms.
 * Two names with the same skeleton look alike.
 */
export const skeletonOf = (name: string): string => {
  // Capitals go first, since some pass for Latin only as capitals and others only as small letters.
  const capitals = toLatin(name.normalize("NFKD").replace(unseen, "")).toUpperCase()
  return toLatin(toLatin(capitals).toLowerCase()).replace(/[\p{Pd}\u2212]/gu, "-")
}
