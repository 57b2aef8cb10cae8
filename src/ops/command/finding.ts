// From names to limiters. A wrong name lists the right ones, and nothing is ever made.
import { readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { HostApp } from '../../limiters/host-app.js';
import { entriesOf, folderNameOf } from '../../stores/memory/host/folders.js';
import { unless } from '../../stores/memory/host/unavailable.js';
import type { MemoryStore } from '../../stores/memory/store.js';
import { EXIT, Failure } from './failure.js';
import { quoted } from './text.js';

/** A folder's name holds only the plain start of its app's. */
function appsBeside({ folder }: HostApp): { name: string; isWhole: boolean }[] {
  const directory = dirname(folder);
  return (unless(['ENOENT', 'ENOTDIR'], () => readdirSync(directory)) ?? []).sort().flatMap((entry) => {
    const name = /^([\w-]+)-[0-9a-f]{16}$/.exec(entry)?.[1];
    const isEmpty = () => !unless(['ERR_HOST_UNAVAILABLE'], () => entriesOf(join(directory, entry)))?.length;
    return name === undefined || isEmpty() ? [] : { name, isWhole: folderNameOf(name) === entry };
  });
}

/** The app that has limiters of all these names, if there is just one. */
export function onlyAppWith(names: readonly string[], directory: string | undefined): HostApp | undefined {
  const apps = appsBeside(new HostApp('unnamed', { directory })).map(({ name }) => new HostApp(name, { directory }));
  const fitting = apps.filter((app) => names.every((name) => app.list().some((each) => each.name === name)));
  return fitting.length === 1 ? fitting[0] : undefined;
}

export function describeApps(app: HostApp): string {
  const directory = dirname(app.folder);
  const names = appsBeside(app).map(({ name, isWhole }) => (isWhole ? name : `something like ${name}`));
  const where = JSON.stringify(directory);
  if (names.length > 0) return `The apps in ${where} are: ${names.join(', ')}.`;
  return `There are no apps in ${where}. Run this as the app's user, with its --directory if it has one.`;
}

export function noSuchApp(app: HostApp): Failure {
  return new Failure(EXIT.notFound, `No app named ${quoted(app.name)} has limiters. ${describeApps(app)}`);
}

export function noSuchLimiter(app: HostApp, name: string): Failure {
  const names = app.list().map((each) => quoted(each.name));
  if (names.length === 0) return noSuchApp(app);
  return new Failure(EXIT.notFound, `${quoted(app.name)} has no limiter ${quoted(name)}. It has: ${names.join(', ')}.`);
}

export function withStore<T extends object>(app: HostApp, name: string, work: (store: MemoryStore) => T): T {
  const result = app.visit(name, work);
  if (result === undefined) throw noSuchLimiter(app, name);
  return result;
}

/** An earlier release tells only while it runs. */
export function backsRedis(store: MemoryStore): boolean {
  return store.uses.has('redis') || store.gauge('redisUsers') > 0;
}
