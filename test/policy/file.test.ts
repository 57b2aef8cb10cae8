// The file as people write it.
import Ajv from 'ajv';
import { describe, expect, test } from 'vitest';
import { loadPolicy } from 'weirgate/policy';
import { parse } from 'yaml';
import schema from '../../policy.schema.json';
import { ALGORITHMS } from '../../src/model/algorithms.js';
import { FACTS, fileWith, hourly, open, SAMPLE } from './files.js';

test.each([
  ['a byte order mark and CRLF', `\ufeff${SAMPLE.replaceAll('\n', '\r\n')}`],
  ['CR alone', SAMPLE.replaceAll('\n', '\r')],
  ['JSON with tabs', JSON.stringify({ $schema: 'x', ...parse(SAMPLE) }, null, '\t')],
  ['comments and markers', `# limits\n---\n${SAMPLE.replaceAll('\n', '  # why\n')}...\n`],
  [
    'other spellings',
    SAMPLE.replace('200000', '200_000').replace('1000 }', '1e3 }').replace('true', 'True').replace('600', '"600"'),
  ],
  ['an empty plan and a bare date', SAMPLE.replace('free: {}', 'free:').replace('T00:00:00Z', '')],
  ['anchors', `x-bucket: &b { algorithm: tokenBucket }\n${SAMPLE.replaceAll('algorithm: tokenBucket', '<<: *b')}`],
])('%s give the same policy', (_, text) => {
  const expected = { 'per-ip': 40, requests: 1000, tokens: 200_000, upstream: 200 };
  expect(open(text).capacities({ ...FACTS, plan: 'pro' })).toEqual(expected);
});

test('a value that looks like a number or a flag stays as it is written', () => {
  const overrides = ['007', 'NO', '1e3', '12345678901234567891'].map(
    (id) => `  - { when: { tenant: ${id} }, limits: { a: 9 } }`,
  );
  const { capacities } = open(`${hourly({ a: 1 })}overrides:\n${overrides.join('\n')}`);
  const tenants = ['007', 7, 'NO', false, '1e3', 1000, 12345678901234567891n];
  expect(tenants.map((tenant) => capacities({ tenant }).a)).toEqual([9, 1, 9, 1, 9, 1, 9]);
});

describe('an error names the place and the cause', () => {
  const errorOf = (text: string | Uint8Array) => {
    try {
      loadPolicy(fileWith(text)).close();
    } catch (error) {
      return error.message.replace(/^.*limits.yaml:/, '');
    }
  };

  test.each([
    ['limits:', 'limts:', '1:1: "limts" is not a section. Did you mean "limits"?'],
    [
      'algorithm: slidingLog',
      'algorithm: sliding-log',
      '3:24: "sliding-log" is not an algorithm. Did you mean "slidingLog"?',
    ],
    [
      'algorithm: slidingLog',
      'algoritm: slidingLog',
      '3:13: "algoritm" is not a field of a limit. Did you mean "algorithm"?',
    ],
    ['burst: 40', 'brust: 40', '2:60: "brust" is not a field of a tokenBucket. Did you mean "burst"?'],
    ['window: 15 min', 'window: 900', '3:54: A duration needs a unit, as in 900s'],
    ['window: 15 min', 'window: 1M', "3:54: Invalid window: '1M'"],
    ['window: 15 min, ', '', '3:3: A slidingLog needs window.'],
    ['limit: 60', 'limit: -1', "4:46: Invalid limit: '-1'"],
    ['limit: 60', 'limit: 1.5', "4:46: Invalid limit: '1.5'"],
    ['limit: 10000', 'limit: 10,000', '5:49: "000" is not a field'],
    ['limit: 60', 'limit: ', '4:46: Expected a whole number.'],
    [', per: all', '', '7:3: The limit "upstream" needs per'],
    ['calendar: month', 'calendar: monthly', "6:61: Invalid calendar: 'monthly'"],
    ['  upstream:', '  logins:', '7:3: "logins" is given twice.'],
    ['limit: 200,', 'limit: 200, limit: 2,', '7:51: "limit" is given twice.'],
    ['tokens: 200000', 'token: 200000', '11:49: "token" is not a limit of this policy. Did you mean "tokens"?'],
    ['tokens: 200000', 'tokens: { burst: 2 }', '11:59: "burst" is not a number that can differ.'],
    ['monthly: unlimited', 'monthly: unlimted', "11:74: Invalid limit: 'unlimted'"],
    ['tenant: acme', 'plan: por', '13:21: "por" is not a plan of this policy.'],
    ['tenant: acme', 'ip: 10.0.0/8', '13:19: "10.0.0/8" is neither an address nor a subnet'],
    ['tenant: acme', 'tenant: ', '13:15: "tenant" has no value.'],
    ['00:00:00Z', '00:00:00', '13:66: Expected a date, or a time with its zone'],
    ['03-01', '02-30', '13:66: Expected a date'],
    ['path: /login', 'path: login', '3:99: A path begins with a slash.'],
    ['path: /login', 'path: /login(s)', '3:99: Unexpected ('],
    ['method: POST', 'method: "GET, POST"', '3:87: "GET, POST" is not a method.'],
    ['  free', '\tfree', '10:1: Tabs are not allowed'],
    ['plans:', '---\nplans:', '9:1: A policy is one document.'],
    ['free: {}', 'free: *nothing', 'nothing'],
  ])('%s as %s', (right, wrong, message) => expect(errorOf(SAMPLE.replace(right, wrong))).toContain(message));

  const laughs = Array.from({ length: 30 }, (_, n) => `x-${n + 1}: &a${n + 1} [${Array(9).fill(`*a${n}`)}]`).join('\n');
  const wide = `x-a: &a [${Array.from({ length: 5000 }, (_, n) => n)}]\n${hourly({ a: 1 })}overrides:\n`;
  test.each([
    ['nothing', '', 'has no limits'],
    ['a section with nothing in it', 'limits:\n', 'has no limits'],
    ['UTF-16', Buffer.from(`\ufeff${SAMPLE}`, 'utf16le'), 'not UTF-8'],
    ['too much', SAMPLE + '#'.repeat(2 ** 21), 'over 2 MiB'],
    ['aliases within aliases', `x-0: &a0 [a]\n${laughs}\n${SAMPLE}`, 'Excessive alias count'],
    [
      'many aliases of a long list',
      wide + '  - { when: { tenant: *a }, limits: { a: 2 } }\n'.repeat(5000),
      'over 1000000 values',
    ],
    ['brackets without end', `limits: ${'['.repeat(50_000)}`, ''],
  ])('%s', (_, text, message) => expect(errorOf(text)).toContain(message));

  test('a file that is not there', () => {
    expect(() => loadPolicy(`${fileWith('')}.missing`)).toThrow(/missing: The policy cannot be read. ENOENT/);
  });
});

test('the schema takes a policy, refuses a wrong one, and knows every option', () => {
  const isValid = new Ajv({ allowUnionTypes: true }).compile(schema);
  const wrongs = [SAMPLE.replace('burst', 'brust'), SAMPLE.replace('15 min', '900'), SAMPLE.replace(', per: all', '')];
  expect([SAMPLE, ...wrongs].map((text) => isValid(parse(text)))).toEqual([true, false, false, false]);
  const { properties } = schema.properties.limits.additionalProperties;
  const options = Object.values(ALGORITHMS).flatMap((each) => [...each.options, ...each.viewOptions]);
  expect(properties.algorithm.enum).toEqual(Object.keys(ALGORITHMS));
  expect(new Set(options.filter((name) => !(name in properties)))).toEqual(new Set(['restore']));
});
