// Routers differ in which spellings of a path they take for a route. These make one of them all.
import { unescape as decodeLeniently } from 'node:querystring';
import { parse, pathToRegexp, TokenData } from 'path-to-regexp';

const PLAIN = /^(?:\/[a-z\d_-][a-z\d_.-]*)+$/;
const ORIGIN = /^[a-z][a-z\d+.-]*:\/\/[^/?#]*/i;

function decoded(segment: string): string {
  return decodeLeniently(segment).toLowerCase();
}

function joined(segments: readonly string[]): string {
  return `/${segments.filter((segment) => segment !== '').join('/')}`;
}

/**
 * How routers read a request's target: as it stands, as Express does, and if that differs, with escaped slashes, dot
 * segments and parameters resolved, as nginx and others do.
 */
export function pathsOf(target: string): readonly string[] {
  if (PLAIN.test(target)) return [target];
  const path = target.replace(ORIGIN, '').split(/[?#]/, 1)[0];
  if (PLAIN.test(path)) return [path];
  const asItStands = joined(path.split('/').map((segment) => decoded(segment).replaceAll('/', '%2f')));
  const resolved: string[] = [];
  for (const segment of decoded(path)
    .replace(/;[^/]*/g, '')
    .split(/[/\\]/)) {
    if (segment === '..') resolved.pop();
    else if (segment !== '.' && segment !== '') resolved.push(segment);
  }
  return joined(resolved) === asItStands ? [asItStands] : [asItStands, joined(resolved)];
}

export interface Route {
  /** Every path that it matches begins so. */
  readonly start: string;
  readonly pattern: RegExp | undefined;
}

function routeOf(text: string): Route {
  const { tokens } = parse(text.replace(/(?<=.)\/+$/, ''), { encodePath: decoded });
  const start = tokens[0]?.type === 'text' ? tokens[0].value : '';
  const isLiteral = tokens.length === 1 && start !== '';
  return { start, pattern: isLiteral ? undefined : pathToRegexp(new TokenData(tokens, text)).regexp };
}

/** A `*` at the end stands for the rest of a path, or for nothing. Throws on what is no pattern. */
export function routesOf(text: string): Route[] {
  if (!/^\{?\//.test(text)) throw new Error('A path begins with a slash.');
  const stem = /^(.*?)\/?\*+$/.exec(text)?.[1];
  if (stem === undefined) return [routeOf(text)];
  return [routeOf(stem || '/'), routeOf(`${stem}${/\/\*+$/.test(text) ? '/' : ''}*rest`)];
}
