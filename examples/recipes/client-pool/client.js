// One task of the pool: a call to the upstream, within both budgets.
import { limitedFetch } from 'weirgate/fetch';
import { requests, tokens } from './limits.js';

/** The most that one answer can use. */
const ESTIMATED_TOKENS = 1000;

const usedTokens = async (_request, response) => (response.ok ? (await response.json()).usedTokens : 0);
const fetch = limitedFetch({
  rules: [{ limiter: requests }, { limiter: tokens, cost: ESTIMATED_TOKENS, settle: usedTokens }],
});

export default async function complete({ url, prompt }) {
  return (await fetch(url, { method: 'POST', body: prompt })).json();
}
