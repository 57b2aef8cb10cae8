import type { RuleFor } from './http/types.js';

export { withRateLimit } from './http/adapters/handler.js';
export { grantOf } from './http/grant-of.js';
export { limitedFetch } from './http/outbound/limited-fetch.js';
export type { RequestGrant } from './http/types.js';

export type Rule<Given extends Request = Request> = RuleFor<Given, Response>;
