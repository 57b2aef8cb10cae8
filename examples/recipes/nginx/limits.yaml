limits:
  per-ip: { algorithm: tokenBucket, limit: 20, window: 1s, burst: 40, per: ip }
  searches: { algorithm: slidingLog, limit: 3, window: 1 min, per: ip, when: { path: /search } }
