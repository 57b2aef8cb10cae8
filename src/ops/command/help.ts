export const HELP = `Looks into an app's limits, steers them, and tries a policy on a log.

Usage: weirgate --host APP [--directory DIR] [--policy FILE] COMMAND
       weirgate --redis URL [--prefix PREFIX] --policy FILE COMMAND
       weirgate check FILE
       weirgate replay FILE [LOG...]

Commands:
  check FILE                  Validates a policy, and prints each plan's limits
  replay FILE [LOG...]        What a policy would have done to that traffic; with no LOG, or -, it reads a pipe
  usage FACT=VALUE...         Every limit that those facts meet, and how much of it is used (needs --policy)
  list                        The app's limiters and their totals
  top LIMITER                 The most denied keys of the last few minutes (needs track: true); on Redis, the most used
      --count N               How many; default 10
      --watch                 Again every second, until Ctrl-C
  blocked LIMITER             The keys under a block (needs track: true)
  peek LIMITER KEY            Whether the key would pass now, and if not, why
      --limit N               Judges it as a view with this limit does; also --burst N and --capacity N
  block LIMITER KEY DURATION  Denies the key for that long, such as 90s, 15min or 7d
  reset LIMITER KEY           Forgets the key's use, and lifts its block
  update LIMITER --limit N    Changes the limit in every process; also --burst N and --capacity N
  snapshot LIMITER FILE       Saves the counts, for the option restore; FILE may be - for a pipe
  remove LIMITER              Deletes a limiter that no process has open; --all deletes all such

blocked, update, snapshot and remove are for --host only.

A KEY is taken as it is written, after -- if it begins with a dash. Or:
  --ip                        KEY is an address, counted as HTTP rules count it; IPv6 may end in /BITS
  --quoted                    KEY is a JSON string, as top shows keys with unusual characters
  --no-key                    In place of KEY: the calls that give no key

Options:
  --host APP                  The name that the app gives to host(); with --policy, only needed if several apps fit
  --directory DIR             Its directory option, if it has one
  --policy FILE               The app's policy
  --redis URL                 Its Redis, or a node of its Cluster; default REDIS_URL, if there is --policy and no --host
  --prefix PREFIX             Its prefix option, if it has one
  --json                      Prints JSON, a line for each result
  -h, --help, --version

Examples:
  weirgate --host shop top per-ip --watch
  weirgate --host shop reset per-ip --ip 203.0.113.7
  weirgate --host shop block per-user mallory 1h
  weirgate --host shop update per-ip --limit 200
  weirgate --policy limits.yaml usage tenant=acme plan=pro
  weirgate replay limits.yaml /var/log/nginx/access.log*

Exit codes: 0 done, 1 failed, 2 wrong usage or a bad policy, 3 no such app or limiter, 130 interrupted.
Run it as the app's user.`;
