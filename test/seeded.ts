/** Whole numbers below a bound, by the Park-Miller generator. */
export function seededRandom(seed: number): (below: number) => number {
  let state = ((seed + 1) * 2654435761) % 2147483647;
  return (below) => {
    state = (state * 48271) % 2147483647;
    return state % below;
  };
}
