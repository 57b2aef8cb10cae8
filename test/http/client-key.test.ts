import fc from 'fast-check';
import { expect, test } from 'vitest';
import { clientKey } from 'weirgate/http';

test.each([
  '192.0.2.1:50001',
  ' 192.0.2.1 ',
  '::ffff:192.0.2.1',
  '::FFFF:c000:201',
  '[::ffff:192.0.2.1]:443',
  '::ffff:192.0.2.1:443',
  '::192.0.2.1',
  '::c000:201',
  '::ffff:0:192.0.2.1',
  '64:ff9b::192.0.2.1',
  '2002:c000:201:1234::1',
  '2001:0:c633:6401:0:1234:3fff:fdfe',
])('%s is the client 192.0.2.1', (address) => {
  expect(clientKey(address)).toBe(clientKey('192.0.2.1'));
  expect(clientKey(address)).not.toBe(clientKey('192.0.2.2'));
});

test.each([
  ['192.0.2.1', undefined, '<ip:192.0.2.1>'],
  ['2001:DB8:1:2ff::1', undefined, '<ip:2001:db8:1:200::/56>'],
  ['[fe80::1%en-0.1]:80', 128, '<ip:fe80::1/128>'],
  ['::1', undefined, '<ip:::/56>'],
  [undefined, undefined, '<ip:unknown>'],
])('the key of %s, which Redis keys outlive a release with', (address, bits, key) => {
  expect(clientKey(address, bits)).toBe(key);
});

test.each(['', 'unknown', '1', '0x7f.1', '192.0.2.01', '192.0.2', ':::', '%', '[]', null, 5, ':'.repeat(1e6)])(
  'garbage %# gets the common key',
  (address) => expect(clientKey(address as string)).toBe(clientKey(undefined)),
);

test('two IPv6 addresses share a key exactly when they share the prefix', () => {
  const spell = (value: bigint) => value.toString(16).replace(/(.{4})(?!$)/g, '$1:');
  const address = fc.bigInt(0n, 2n ** 96n - 1n).map((low) => (0x2001_0db8n << 96n) | low);
  const bits = fc.integer({ min: 33, max: 128 });
  const sharesKey = fc.property(address, bits, bits, (value, subnetBits, flippedBit) => {
    const other = value ^ (1n << BigInt(128 - flippedBit));
    expect(clientKey(spell(value), subnetBits) === clientKey(spell(other), subnetBits)).toBe(flippedBit > subnetBits);
  });
  fc.assert(sharesKey, { seed: 1, numRuns: 500 });
});

test('any text gives a key', () => {
  const text = fc.string({ unit: fc.constantFrom(...':.[]%0f19', '::', 'ffff', '1.2.3.4') });
  const givesKey = fc.property(text, (address) => /^<ip:[^>]+>$/.test(clientKey(address)));
  fc.assert(givesKey, { seed: 1, numRuns: 3000 });
});

test.each([0, 129, 56.5, null])('a subnet of %s bits is refused', (bits) => {
  expect(() => clientKey('::1', bits as number)).toThrow(/Invalid ipv6Subnet/);
});
