const flag = "--max-semi-space-size"

/**
 * Under load, V8 would let the heap's young generation grow by another 70 MiB, and be no faster for it. The limit can
 * only be set at Node's start, so the process replaces itself, and keeps its id and its standard streams.
 */
export const limitYoungGeneration = (): void => {
  const { execPath, execArgv, argv, env } = process
  const isSet = [...execArgv, env.NODE_OPTIONS].join(" ").replaceAll("_", "-").includes(flag)
  // A parent's message channel would not survive, and Windows has no such call.
  if (isSet || process.send !== undefined || process.platform === "win32") return
  process.execve?.(execPath, [execPath, `${flag}=16`, ...execArgv, ...argv.slice(1)], env)
}
