import { LimiterError } from '../../../model/errors.js';

function messageFor(why: string): string {
  return `weirgate/host cannot share a limiter. ${why}.`;
}

export function hostUnavailable(why: string, cause?: unknown): LimiterError {
  return new LimiterError('ERR_HOST_UNAVAILABLE', messageFor(why), cause === undefined ? undefined : { cause });
}

export const NO_SPACE = ['ENOSPC', 'EDQUOT'];

export function noSpace(path: string, cause?: unknown): LimiterError {
  return hostUnavailable(`There is no space left for ${JSON.stringify(path)}. In Docker, raise --shm-size`, cause);
}

export class DamagedFile extends LimiterError {
  readonly path: string;

  constructor(path: string, how: string) {
    const why = `The file ${JSON.stringify(path)} is damaged: ${how}. Delete it with app.remove(name)`;
    super('ERR_HOST_UNAVAILABLE', messageFor(why));
    this.path = path;
  }
}

export function hasCode(error: unknown, ...codes: string[]): boolean {
  return codes.includes((error as NodeJS.ErrnoException | undefined)?.code ?? '');
}

/** Undefined if the work fails with one of these codes. */
export function unless<T>(codes: string[], work: () => T): T | undefined {
  try {
    return work();
  } catch (error) {
    if (hasCode(error, ...codes)) return undefined;
    throw error;
  }
}

/** Gives the file system's errors the code that callers look for. */
export function inDirectory<T>(directory: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    if (error instanceof LimiterError || typeof (error as NodeJS.ErrnoException)?.code !== 'string') throw error;
    if (hasCode(error, ...NO_SPACE)) throw noSpace(directory, error);
    throw hostUnavailable(`${JSON.stringify(directory)} cannot be used: ${(error as Error).message}`, error);
  }
}
