// Preloaded into mqdesk, this moves its clock by CLOCK_SHIFT_MS.
const shiftMs = Number(process.env.CLOCK_SHIFT_MS)
const realNow = Date.now

Date.now = () => realNow() + shiftMs
globalThis.Date = new Proxy(Date, {
  construct: (Real, args, target) => Reflect.construct(Real, args.length === 0 ? [Date.now()] : args, target),
})
