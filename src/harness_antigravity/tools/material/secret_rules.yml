# Rules that the scanner runs beside its own. The first group of each pattern is what a finding covers.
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
    pattern: '\b(?:(?:mysql|mariadb)[a-z-]*(?: [^\n|;&]{0,120})? -p|(?:sshpass|docker login(?: [^\n|;&]{0,120})?) -p ?|curl(?: [^\n|;&]{0,120})? (?:-u|--user) ["'']?[\w.@-]+:)["'']?([^\s"''`$<{%\[-][^\s"''`]{5,128})'
    min_entropy: 2
    confidence: medium
  - id: harness.chpasswd-password
    name: A password that is piped to chpasswd
    pattern: '\w:([^\s"''$<{][^\s"'']{3,128})["'']? ?\| ?(?:sudo )?chpasswd'
    min_entropy: 2
    confidence: medium
  - id: harness.sql-password
    name: A password in SQL
    pattern: '(?i:identified (?:with \w+ )?by) ["'']([^\n"''$<{%][^\n"'']{3,128})["'']'
    min_entropy: 2
    confidence: medium
  - id: harness.basic-auth-password
    name: The password in a pair with its user's name
    pattern: '(?i:auth|login|credentials?|getConnection|PDO)(?: ?= ?)?\((?:[^\n,()]{1,100}, ?)?["''][^\n"'']{1,64}["''], ?["'']([^\s"''$<{%][^\s"'']{5,128})["'']\)'
    min_entropy: 2
    confidence: medium
