/** Validation recurses, so deeper JSON is refused before it gets there. */
export const maxNesting = 64

export const nestsDeeperThan = (value: unknown, levels: number): boolean => {
  if (typeof value !== "object" || value === null) return false
  if (levels === 0) return true
  for (const child of Array.isArray(value) ? value : Object.values(value)) {
    if (nestsDeeperThan(child, levels - 1)) return true
  }
  return false
}
