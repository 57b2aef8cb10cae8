import { fixedWindow, shared } from 'weirgate';
import { spend } from './spend.mjs';

spend({ fixedWindow, shared }, new URL(import.meta.url));
