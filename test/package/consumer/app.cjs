require('./spend.mjs').spend(require('weirgate'), __filename);
