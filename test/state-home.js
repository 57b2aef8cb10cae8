// Keeps what the tests' host limiters save out of the user's home.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

export default function setUp() {
  const folder = mkdtempSync(join(tmpdir(), 'weirgate-state-'));
  process.env.XDG_STATE_HOME = folder;
  delete process.env.STATE_DIRECTORY;
  return () => rmSync(folder, { recursive: true, force: true });
}
