// Exact whole numbers of up to 100 bits, as the sum of two floats: a multiple of LIMB, and a rest below it.
// Floats rather than 64-bit integers, so that JavaScript runs the same code with no BigInt.
import { storeFloat } from 'machine';

const LIMB: f64 = 281474976710656; // 2^48
const PER_LIMB: f64 = 1 / LIMB;
/** Floats below this hold every whole number, with a bit to spare for one addition. */
const EXACT_BELOW: f64 = 4503599627370496; // 2^52
const SPLITTER: f64 = 134217729; // 2^27 + 1

function upperHalf(value: f64): f64 {
  const spread = value * SPLITTER;
  return spread - (spread - value);
}

/** What rounding drops from `a * b` (Dekker's product). */
function productError(a: f64, b: f64): f64 {
  const aUpper = upperHalf(a);
  const bUpper = upperHalf(b);
  const aLower = a - aUpper;
  const bLower = b - bUpper;
  return aUpper * bUpper - a * b + aUpper * bLower + aLower * bUpper + aLower * bLower;
}

function wholeLimbs(value: f64): f64 {
  return Math.floor(value * PER_LIMB) * LIMB;
}

/** Stores `high + low + a * b` as a wide number. */
export function storeSum(at: i32, high: f64, low: f64, a: f64, b: f64): void {
  const sum = low + a * b;
  if (sum >= 0 && sum < LIMB) {
    storeFloat(at, high);
    storeFloat(at + 8, sum);
  } else storeCarried(at, high, low, a, b);
}

function storeCarried(at: i32, high: f64, low: f64, a: f64, b: f64): void {
  const productLimbs = wholeLimbs(a * b);
  const rest = low + (a * b - productLimbs) + productError(a, b);
  const carry = wholeLimbs(rest);
  storeFloat(at, high + productLimbs + carry);
  storeFloat(at + 8, rest - carry);
}

/** Is `high + low` more than `a * b`? Rounding keeps order, so only a tie needs the dropped bits. */
export function exceeds(high: f64, low: f64, a: f64, b: f64): boolean {
  const sum = high + low;
  const product = a * b;
  if (sum !== product) return sum > product;
  return product >= EXACT_BELOW && high - product + low > productError(a, b);
}

/** `(high + low) / divisor`, rounded up. Exact while the answer is below 2^52. */
export function divideUp(high: f64, low: f64, divisor: f64): f64 {
  let quotient = Math.ceil((high + low) / divisor);
  if (high + low >= EXACT_BELOW && quotient < EXACT_BELOW) {
    while (exceeds(high, low, quotient, divisor)) quotient += 1;
    while (!exceeds(high, low, quotient - 1, divisor)) quotient -= 1;
  }
  return quotient;
}
