# yaml-language-server: $schema=../../policy.schema.json
x-counted: &counted { algorithm: slidingWindow, window: 1 min, track: true }

limits:
  per-ip: { <<: *counted, limit: 300, per: ip }
  # So that no one client can hold every permit.
  per-ip-in-flight: { algorithm: concurrency, limit: 8, per: ip, track: true }

  requests: { <<: *counted, limit: 100, per: tenant }
  tokens: { <<: *counted, limit: 20_000, per: tenant, cost: tokens }
  calls: { algorithm: concurrency, limit: 6, per: tenant, track: true }
  monthly: { algorithm: fixedWindow, limit: 10_000, calendar: month, per: tenant, track: true }

  global: { algorithm: fixedWindow, limit: 1000, window: 1 min, per: all, maxKeys: 1 }
  in-flight: { algorithm: concurrency, limit: 32, per: all, maxKeys: 1, adaptive: true }

plans:
  free: {}
  pro: { requests: 250, tokens: 100_000, calls: 8, monthly: 1_000_000 }

overrides:
  - { when: { tenant: dave }, limits: { tokens: 10_000 } }
  - { when: { tenant: erin }, limits: { monthly: 40 } }
  - { when: { tenant: frank }, limits: { calls: 3 } }
