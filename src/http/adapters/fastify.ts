import type { FastifyInstance, FastifyPluginAsync, FastifyReply, FastifyRequest } from 'fastify';
import { invalidOption, parseChoice, parseOptions } from '../../model/input.js';
import type { Grant } from '../../model/types.js';
import { type CheckedRule, parseRules } from '../../rules/rules.js';
import type { ProxySetting } from '../addresses/finder.js';
import { inLowerCase } from '../exchange.js';
import { grantOn } from '../grant-of.js';
import { parseSettings, type Settings } from '../options.js';
import { PROBLEM_MEDIA_TYPE, problemJson, refusalStatus, withRefusalStatus } from '../response/refusal.js';
import type { OptionsFor, RuleFor } from '../types.js';
import { type Next, type Refuse, runGate } from './middleware.js';
import { NodeExchange } from './node-exchange.js';

export { grantOf } from '../grant-of.js';
export type { RequestGrant } from '../types.js';

export type Rule = RuleFor<FastifyRequest, FastifyReply>;

type Respond = (request: FastifyRequest, reply: FastifyReply, grant: Grant) => unknown;

type Options = OptionsFor<FastifyRequest, FastifyReply, Respond> & {
  /** Default `'onRequest'`. `'preHandler'` runs after authentication, when the plan is known. */
  hook?: 'onRequest' | 'preHandler' | undefined;
};

declare module 'fastify' {
  interface FastifyContextConfig {
    /** `false` exempts the route; `{ rules }` adds to the plugin's rules. */
    rateLimit?: false | { rules: readonly Rule[] } | undefined;
  }
}

/** Fastify reads these from what `register` is given, and passes them on with the rest. */
const REGISTER_OPTIONS = ['prefix', 'logLevel', 'logSerializers'];

/** Marks a scope with its latest registration on each hook. Child scopes inherit the marks. */
const LATEST = { onRequest: Symbol('weirgate.onRequest'), preHandler: Symbol('weirgate.preHandler') };
type Marked = FastifyInstance & Record<symbol, unknown>;

function parseRouteRules(config: unknown): CheckedRule[] {
  if (config === undefined || config === false) return [];
  if (typeof config !== 'object') throw invalidOption('config.rateLimit', config, 'false or { rules }');
  return parseRules(parseOptions('config.rateLimit', config, ['rules']).rules);
}

/** After `reply.hijack()` a handler sends only what Node's own response has. */
function hijackWithHeaders(this: FastifyReply): FastifyReply {
  for (const [name, value] of this.raw.headersSent ? [] : Object.entries(this.getHeaders()))
    if (name.includes('ratelimit') || name === 'retry-after') this.raw.setHeader(name, `${value}`);
  return Object.getPrototypeOf(this).hijack.call(this);
}

class FastifyExchange extends NodeExchange<FastifyRequest, FastifyReply> {
  override getHeader(name: string): unknown {
    return this.response.getHeader(name);
  }

  override setHeader(name: string, value: string): void {
    this.response.header(inLowerCase(name), value).hijack = hijackWithHeaders;
  }

  /** Fastify drops a stream that is sent to a closed HTTP/2 request, and never ends the response. */
  protected override watchHandling(): void {
    const reply = this.response;
    const { send } = reply;
    reply.send = (payload) => {
      send.call(reply, payload);
      if (typeof Object(payload).pipe === 'function') this.listener?.onEnd(reply.statusCode);
      return reply;
    };
  }

  override get proxySetting(): ProxySetting | undefined {
    return this.request.ips === undefined ? { name: "Fastify's trustProxy", trustsAll: false } : undefined;
  }
}

function refuseWith(respond: Respond | undefined): Refuse<FastifyExchange> {
  return async (exchange) => {
    const { request, response: reply } = exchange;
    if (reply.sent) return;
    reply.code(refusalStatus(exchange));
    if (respond === undefined) {
      // A buffer, since Fastify adds a charset to text, and this media type has none.
      reply.type(PROBLEM_MEDIA_TYPE).send(Buffer.from(problemJson(exchange)));
      return;
    }
    // As a route's handler may, it can return the body.
    const body = await respond(request, reply, grantOn([exchange]));
    if (body !== undefined && !reply.sent)
      reply.send(body instanceof Response ? withRefusalStatus(exchange, body) : body);
  };
}

async function plugin(app: FastifyInstance, options: Options): Promise<void> {
  // Routes can bring all the rules.
  const settings = parseSettings({ ...options, rules: options.rules ?? [] }, ['hook', ...REGISTER_OPTIONS]);
  const hook = parseChoice('hook', options.hook, ['onRequest', 'preHandler']);
  const refuse = refuseWith(options.respond);
  const byRoute = new WeakMap<object, Settings>();
  (app as Marked)[LATEST[hook]] = settings;

  function settingsOfRoute(scope: Marked, config: object): Settings {
    // Where the plugin is registered more than once, only one registration charges the route's own rules.
    if ((scope[LATEST.preHandler] ?? scope[LATEST.onRequest]) !== settings) return settings;
    let ofRoute = byRoute.get(config);
    if (ofRoute === undefined) {
      ofRoute = { ...settings, rules: [...settings.rules, ...parseRouteRules(config)] };
      byRoute.set(config, ofRoute);
    }
    return ofRoute;
  }

  // For an error at start-up. Routes declared before the plugin has loaded are checked at their first request.
  app.addHook('onRoute', (route) => void parseRouteRules(route.config?.rateLimit));
  app.addHook(hook as 'onRequest', (request, reply, done: Next) => {
    const config = request.routeOptions.config?.rateLimit;
    if (config === false) return done();
    const ofRoute = config === undefined ? settings : settingsOfRoute(request.server as Marked, config);
    runGate(new FastifyExchange(ofRoute, request, reply, request.raw, reply.raw), refuse, done);
  });
}

/**
 * A Fastify plugin. It limits every route of the scope that registers it, and of the scopes within.
 *
 * @example
 * await app.register(rateLimit, { rules: [{ limiter: perIp }] });
 * app.get('/health', { config: { rateLimit: false } }, () => 'ok');
 */
export const rateLimit: FastifyPluginAsync<Options> = Object.assign(plugin, {
  // Without it the hooks would stay in a scope of the plugin's own, which has no routes.
  [Symbol.for('skip-override')]: true,
  [Symbol.for('fastify.display-name')]: 'weirgate',
  [Symbol.for('plugin-meta')]: { name: 'weirgate' },
});
