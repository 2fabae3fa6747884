# Rules that the scanner runs beside its own. The first group of each pattern is what a finding covers.
# The scanner slows down badly where a rule's matches overlap. So a pattern that ends with a quoted value also
# takes the character after it, which no value may start with.
rules:
  # Not a secret itself: assignments.py judges what follows the name.
  - id: harness.name
    name: A name that suggests a secret
    pattern: '((?i:pass(?:w(?:or)?d|phrase)?|pwd?|psk|salt|secret|token|key|auth(?:orization)?|credentials?)s?(?:[A-Z0-9_-][A-Za-z0-9_-]{0,24})?)[\\"''`\]*]{0,3}(?:[ \t]*[=:,>()|?]|</[kn]|\[\w*\][ \t]*=|[ \t]+[^\sa-z]|[ \t]+[a-z]+[^\sa-z]|[ \t]+string|[ \t]*\r?\n[ \t]*(?:\w+:)?value[:=])'
    min_entropy: 0
    confidence: medium
  - id: harness.kubernetes-secret
    name: A Kubernetes Secret, whose values assignments.py finds
    pattern: '(kind"?:[ \t]*["'']?Secret)\b'
    min_entropy: 0
    confidence: medium
  - id: harness.heading
    name: What may be the heading of a column, whose cells tables.py finds
    pattern: '((?i:passw(?:or)?d|passphrase|pwd|secret|(?:api|access|auth|refresh|secret)[ _-]?(?:key|token)))["`* ]*[,;|)\t\r\n]'
    min_entropy: 0
    confidence: medium
  # The scanner's own rule needs the key's last line, which an excerpt lacks.
  - id: harness.private-key
    name: The start of a private key
    pattern: '(-----BEGIN[A-Z ]{0,30} PRIVATE KEY(?: BLOCK)?-----)'
    min_entropy: 0
    confidence: medium
  # The scanner's own rule needs the secret half nearby.
  - id: harness.aws-access-key
    name: An AWS access key
    pattern: '\b((?:AKIA|ASIA)[A-Z0-9]{16})\b'
    min_entropy: 3
    confidence: medium
  # Many providers use this prefix, each with lengths of its own.
  - id: harness.api-key
    name: An API key
    pattern: '\b(sk-(?:[a-z0-9]{2,8}-){0,2}[A-Za-z0-9_-]{32,})'
    min_entropy: 3.5
    pattern_requirements: { min_digits: 1 }
    confidence: medium
  - id: harness.bearer-token
    name: A bearer token
    pattern: '\b(?:Bearer|Basic|Token) ([A-Za-z0-9._~+/=-]{16,})'
    min_entropy: 3
    pattern_requirements: { min_digits: 1 }
    confidence: medium
  # The scanner's own rule knows a fixed list of schemes, without such as postgresql+asyncpg.
  - id: harness.url-password
    name: A password in a URL
    pattern: '[a-z0-9]://[^\s:/@"''<>]{0,64}:([^\s/@"''<>${}%*][^\s/@"''<>]{7,128})@[A-Za-z0-9]'
    min_entropy: 2.5
    pattern_requirements: { min_digits: 1 }
    confidence: medium
  - id: harness.url-token
    name: A token in a URL
    pattern: 'https?://([A-Za-z0-9_-]{20,})@[A-Za-z0-9]'
    min_entropy: 3
    pattern_requirements: { min_digits: 1 }
    confidence: medium
  - id: harness.webhook-token
    name: The token in a webhook's URL
    pattern: '/(?:web)?hooks?/(?:[\w-]+/)*([\w-]{32,})'
    min_entropy: 4
    pattern_requirements: { min_digits: 1 }
    confidence: medium
  # The scanner's own rules need the provider's name nearby.
  - id: harness.bot-token
    name: The token of a Telegram or Discord bot
    pattern: '(\d{8,10}:AA[\w-]{33}|\b[MNO][\w-]{23,27}\.[\w-]{6}\.[\w-]{27,})'
    min_entropy: 4
    confidence: medium
  - id: harness.cookie
    name: The cookies of a header
    pattern: '(?i:cookie)["'']?\]? ?[:=,] ?["'']?([\w.-]+=[^\n"''`${}<]{16,})'
    min_entropy: 4
    pattern_requirements: { min_digits: 3 }
    confidence: medium
  - id: harness.session-id
    name: A session's cookie, wherever it is
    pattern: '(?i:session|sess(?:ion)?_?id|\bsid)=([\w%+/-]{20,}[\w%+/.=-]*)'
    min_entropy: 3
    pattern_requirements: { min_digits: 3 }
    confidence: medium
  # In the rest, only its place shows that a word is a password.
  - id: harness.dsn-password
    name: A password in a connection string of Go's
    pattern: '\w:([^\s:@"''<>${%]{4,128})@(?:tcp|unix)\('
    min_entropy: 2
    confidence: medium
  - id: harness.oracle-password
    name: A password in a connection string of Oracle's
    pattern: 'jdbc:oracle:\w+:\w+/([^\s@"''<>${%]{4,128})@'
    min_entropy: 2
    confidence: medium
  - id: harness.command-password
    name: A password on a command line
    pattern: '\b(?:(?:mysql|mariadb)[a-z-]*(?: [^\n|;&]{0,120})? -p|(?:sshpass|(?:docker login|mongo[a-z]*)(?: [^\n|;&]{0,120})?) -p ?|redis-cli [^\n|;&]*-a |sqlcmd [^\n|;&]*-P |keytool [^\n|;&]*-storepass |curl(?: [^\n|;&]{0,120})? (?:-u|--user) ["'']?[\w.@-]+:)["'']?([^\s"''`$<{%\[-][^\s"''`]{5,128})'
    min_entropy: 2
    confidence: medium
  - id: harness.chpasswd-password
    name: A password that is piped to chpasswd
    pattern: '\w:([^\s"''$<{][^\s"'']{3,128})["'']? ?\| ?(?:sudo )?chpasswd'
    min_entropy: 2
    confidence: medium
  - id: harness.sql-password
    name: A password in SQL
    pattern: '(?i:identified (?:with \w+ )?by) ["'']([^\s"''`\\),;:$<{%][^\n"'']{3,})["''](?:[\s"''`\\),;:]|$)'
    min_entropy: 2
    confidence: medium
  - id: harness.basic-auth-password
    name: The password in a pair with its user's name
    pattern: '(?i:auth|login|credentials?|getConnection|PDO)(?: ?= ?)?\((?:[^\n,()]{1,100}, ?)?["''][^\n"'']{1,64}["''], ?["'']([^\s"''$<{%][^\s"'']{5,128})["'']\)'
    min_entropy: 2
    confidence: medium
  - id: harness.piped-password
    name: A password that is piped to a command which asks for one
    pattern: '\b(?:echo|printf) (?:-n )?["'']?([^\s"''`$<{%][^\s"''|]{3,})["'']? ?\| ?(?:sudo -S|[^\n|;&]*(?:--password-stdin|passwd --stdin|--with-token))'
    min_entropy: 2
    confidence: medium
  - id: harness.checked-password
    name: A password that comes after the name it is compared with
    pattern: '(?i:passw(?:or)?d)(?:\.equals\(| ?[=!]==? ?)["'']([^\s"''`\\),;:$<{%][^\n"'']{3,})["''](?:[\s"''`\\),;:]|$)'
    min_entropy: 2
    pattern_requirements: { ignore_if_contains: [string, undefined] }
    confidence: medium
  - id: harness.compared-password
    name: A password that comes before the name it is compared with
    pattern: '["'']([^\s"''$<{%][^\n"'']{3,})["''](?:\.equals\(| ===? )[\w$.]*(?i:passw(?:or)?d)\b'
    min_entropy: 2
    confidence: medium
  - id: harness.first-argument
    name: A password or key that a well-known function takes first
    pattern: '(?:(?i:bcrypt\.(?:hash|compare)(?:sync)?|hashpw|password_hash|hash_?password|Hash::make|passwordEncoder(?:\(\))?\.encode|cookieParser|Fernet|hmac\.new|HMAC256)\(\s*|ConvertTo-SecureString (?:-String )?)b?["'']([^\s"''`\\),;:$<{%][^\n"'']{3,})["''](?:[\s"''`\\),;:]|$)'
    min_entropy: 2
    confidence: medium
  - id: harness.second-argument
    name: A password or key that a well-known function takes second
    pattern: '(?i:jwt(?:\.|::)(?:sign|verify|encode|decode)|createHmac|WiFi\.begin|AES\.(?:en|de)crypt)\(\s*(?:\{[^{}]*\}|[^\n,{}]+),\s*b?["'']([^\s"''`\\),;:$<{%][^\n"'']{3,})["''](?:[\s"''`\\),;:]|$)'
    min_entropy: 2
    confidence: medium
  - id: harness.third-argument
    name: A password that a well-known function takes third
    pattern: '(?:mysqli|mysqli?_connect|(?:mysql|MySQLdb)\.connect|Sequelize|PDO|FTP|PlainAuth|create_(?:super)?user)\((?:[^\n,()]+,\s*){2}b?["'']([^\s"''`\\),;:$<{%][^\n"'']{3,})["''](?:[\s"''`\\),;:]|$)'
    min_entropy: 2
    confidence: medium
  - id: harness.dockerfile-password
    name: A password that a Dockerfile sets without an equals sign
    pattern: '\bENV \w*(?:PASSWORD|PASSWD|_PASS|SECRET) +["'']?([^\s"''$<{%=/][^\s"'']{3,})'
    min_entropy: 2
    confidence: medium
