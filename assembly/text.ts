// WASM only. Where the runtime has the `wasm:js-string` builtins, the kernel reads a key from the string itself, which
// is faster than JavaScript staging it. The text and form are those of `KeyStage`, so a key hashes alike either way.
import { seat } from 'machine';
import { NARROW_FORM, NOT_READ } from './codes';
import { identify, run, tryAcquire } from './decide';
import { KEY_TEXT } from './layout';

/** scripts/compile-kernel.js makes this the builtin. */
declare function charCodeAt(text: externref, index: i32): i32;

const EIGHT_ZEROS: u64 = (u64(0x30303030) << 32) | 0x30303030;
const UPPER_NIBBLES: u64 = (u64(0xf0f0f0f0) << 32) | 0xf0f0f0f0;
const MINUS: i32 = 45;

/** Returns the form, or NOT_READ if the key has a wide character or may spell an integer. It has at least 8 characters. */
function stageText(key: externref, length: i32): i32 {
  const groups = (length + 7) >> 3;
  let anyBits = 0;
  let offDigits: u64 = 0;
  if (charCodeAt(key, 0) === MINUS) return NOT_READ;
  for (let group = 0; group < groups; group++) {
    const at = min<i32>(group << 3, length - 8);
    const a = charCodeAt(key, at);
    const b = charCodeAt(key, at + 1);
    const c = charCodeAt(key, at + 2);
    const d = charCodeAt(key, at + 3);
    const e = charCodeAt(key, at + 4);
    const f = charCodeAt(key, at + 5);
    const g = charCodeAt(key, at + 6);
    const h = charCodeAt(key, at + 7);
    const eight = u64(u32(a | (b << 8) | (c << 16) | (d << 24))) | (u64(e | (f << 8) | (g << 16) | (h << 24)) << 32);
    store<u64>(seat + KEY_TEXT + (group << 3), eight);
    anyBits |= a | b | c | d | e | f | g | h;
    offDigits |= eight ^ EIGHT_ZEROS;
  }
  return anyBits > 0xff || (offDigits & UPPER_NIBBLES) === 0 ? NOT_READ : (length << 20) | NARROW_FORM | (groups << 2);
}

export function tryAcquireText(key: externref, length: i32): i32 {
  const form = stageText(key, length);
  return form === NOT_READ ? NOT_READ : tryAcquire(form);
}

export function runText(verb: i32, key: externref, length: i32): i32 {
  const form = stageText(key, length);
  return form === NOT_READ ? NOT_READ : run(verb, form);
}

export function identifyText(key: externref, length: i32): i32 {
  const form = stageText(key, length);
  if (form !== NOT_READ) identify(form);
  return form;
}
