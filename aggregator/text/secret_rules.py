"""What secrets look like, as RE2 patterns.

All of them are searched for at once by one automaton. To keep it small, a pattern starts with a
fixed word, and repeats nothing a counted number of times until after that word. Any other pattern
has a hint that does.
"""

from collections.abc import Callable
from typing import NamedTuple

from aggregator.text import secret_commands, secret_tables
from aggregator.text import secret_values as values


class Rule(NamedTuple):
    kind: str
    pattern: str
    """The secret is its group named `secret`, or else the whole match."""
    hint: str | None = None
    """A cheaper pattern, found in every text where `pattern` is."""
    accepts: Callable[[bytes], bool] | None = None
    """Tells a secret from a placeholder or code of the same shape."""
    assigns: values.Judge | None = None
    """Makes `pattern` the start of an assignment, whose value follows its group named `lead`."""
    reads: values.Reader | None = None
    """Makes `pattern`, or its group named `name`, the start of a command or table to be read."""
    unless: Callable[[bytes, int], bool] | None = None
    """Tells from the text around a secret's start that it is none."""


# A word also starts after an escaped line end, a colour code or an escaped character.
_START = r"(?:\b|_|\\[nrt]|\[[0-9;]*m|%[0-9A-F]{2}|\\u[0-9a-fA-F]{4})"
_ALNUM = "[A-Za-z0-9]"
_HEX = "[0-9a-f]"
_QUOTE = r"""(?:\\*["'])"""

_PROVIDER_KEYS = {
    "aggregator-token": r"aggt_[\w-]{43}",
    "aws-access-key": "(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}",
    "aws-bedrock-key": "(?:ABSKQmVkcm9ja0FQSUtleS|bedrock-api-key-YmVk)[A-Za-z0-9+/=]{20,}",
    "github-token": rf"gh[pousr]_{_ALNUM}{{20}}[\w-]*(?:\.eyJ[\w.-]+)?|github_pat_\w{{22,}}",
    "gitlab-token": r"gl(?:pat|dt|rt|ptt|cbt|oas|soat|ft|imt|agent)-[\w-]{20,}(?:\.\w\w\.\w{9,})?",
    "anthropic-key": r"sk-ant-[\w-]{16,}",
    "openrouter-key": r"sk-or-v1-\w{32,}",
    "openai-key": rf"sk-(?:proj|svcacct|admin|None)-[\w-]{{20,}}|sk-{_ALNUM}{{20}}",
    "google-key": r"AIza[\w-]{30,}|GOCSPX-[\w-]{20,}|ya29\.[\w.-]{20,}[\w-]|1//0[\w-]{40,}",
    "slack-token": r"(?:xoxe\.)?(?:xox[abcdeoprs]|xapp)-\d[\w%-]{9,}",
    "stripe-key": rf"[sr]k_(?:live|test|prod)_{_ALNUM}{{16}}|whsec_[A-Za-z0-9+/=]{{24,}}",
    "npm-token": f"npm_{_ALNUM}{{30}}",
    "pypi-token": r"pypi-Ag[\w-]{30,}",
    "rubygems-key": f"rubygems_{_HEX}{{48}}",
    "huggingface-token": f"(?:hf|api_org)_{_ALNUM}{{30}}",
    "groq-key": f"gsk_{_ALNUM}{{40}}",
    "xai-key": f"xai-{_ALNUM}{{40}}",
    "perplexity-key": f"pplx-{_ALNUM}{{40}}",
    "replicate-token": f"r8_{_ALNUM}{{36}}",
    "langsmith-key": r"lsv2_(?:pt|sk)_\w{32,}",
    "sendgrid-key": r"SG\.[\w-]{20,}\.[\w-]{30,}",
    "twilio-key": f"SK{_HEX}{{32}}",
    "shopify-token": f"shp(?:at|ca|pa|ss)_{_ALNUM}{{32}}",
    "square-token": r"sq0(?:atp|csp)-[\w-]{22,}",
    "digitalocean-token": f"do[opr]_v1_{_HEX}{{64}}",
    "docker-token": r"dckr_[op]at_[\w-]{24,}",
    "databricks-token": f"dapi{_HEX}{{32}}",
    "doppler-token": rf"dp\.(?:pt|st|sa|ct)\.(?:[\w-]+\.)?{_ALNUM}{{40}}",
    "vault-token": r"hv[sbr]\.[\w-]{24,}",
    "atlassian-token": r"ATATT3[\w=-]{40,}",
    "linear-key": f"lin_(?:api|oauth)_{_ALNUM}{{32}}",
    "notion-token": f"ntn_{_ALNUM}{{40}}",
    "figma-token": r"figd_[\w-]{36,}",
    "postman-key": rf"PMAK-{_HEX}{{24}}-{_HEX}{{34}}",
    "grafana-token": r"glsa_\w{32,}|glc_[A-Za-z0-9+/=]{32,}",
    "sentry-token": r"sntry[su]_[\w+/=]{40,}",
    "supabase-key": rf"sbp_{_HEX}{{40}}|sb_secret_[\w-]{{24,}}",
    "netlify-token": f"nfp_{_ALNUM}{{36}}",
    "planetscale-token": r"pscale_(?:tkn|pw|oauth)_[\w-]{32,}",
    "pulumi-token": f"pul-{_HEX}{{40}}",
    "tailscale-key": r"tskey-[a-z]+-[\w-]{24,}",
    "1password-token": r"ops_eyJ[\w+/=-]{40,}",
    "age-key": "AGE-SECRET-KEY-1[A-Z0-9]{58}",
}

_BEGIN = "-----? ?BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)? ?-----?"
_END = "-----? ?END [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)? ?-----?"
_BASE64 = r"(?:[A-Za-z0-9+/=]|\\/)"
# What lies between the lines of a key: line ends, escaped or not, quotes, line numbers, the
# marks of a diff or a comment, the file names that grep adds, and the key's own headers.
_GAP = (
    r"""(?:\\+[nrt]|[\s\d"'`,.:;|>#*+\\→│-]|\x1b\[[0-9;]*m|[\w./-]+(?::|-\d+-)"""
    r"|(?:Proc-Type|DEK-Info|Version|Comment): (?:-?[\w ,.:/()])*)"
)
_KEY_LINES = f"(?:{_GAP}*{_BASE64}{{16,}})+"
_LAST_LINES = f"(?:{_GAP}+{_BASE64}+){{0,2}}{_GAP}*{_END}"
_NO_MARKER = "(?:-{0,3}[^-])*"

_NAME_END = r"(?:[_-]?(?:\d+|base|value|prod|production|staging|dev|test|live|old|new))?"
# A line end, escaped or not, and the number, diff mark or file name that the next line may have.
_NEXT_LINE = r"(?:\r?\n|(?:\\+r)?\\+n)(?:[ \d]*(?:[\t→│]|\\+t|\\+u2192)|[+-]|[\w./-]+[:-]\d+[:-])?"
_CREDENTIAL = "(?i:password|passwd|passphrase|secret|token|(?:api|access|private|secret)[_-]?key)"
_LITERAL = r"""(?P<secret>[^\s"'`\\\x1b]+)"""
_ASSIGN = (
    r"(?:\*\*:|:\*\*|:\x{a0})[ \t]*"  # a label in Markdown, or copied from a web page
    rf"|{_QUOTE}?\]?[ \t]*(?::[ \t]*&?(?i:str|string)[ \t]*=|[:?]=|=>|[=:：])[ \t]*"
    # A name and a value in two fields, as manifests have them: also numbered, or in a diff.
    rf"|(?:{_QUOTE}?(?:[,\r\n]|{_NEXT_LINE})|{_QUOTE} )(?:[\s\d+→│,-]|\\n)*"
    rf"{_QUOTE}?(?:\w+\.)*(?i:value){_QUOTE}?[ \t]*[:=][ \t]*"
)
_KEY_USES = (
    "api|access|secret|private|auth|account|app|client|master|encryption|signing|license"
    "|subscription|admin|service|role|consumer|shared"
)
_VALUE_START = r"""(?:["'`][^\s"'`]|[^\s=:,;)\]}{<][^\s,]{2})"""
# Keys and tokens are longer. Most code is passed over here, which is cheaper than judging it.
_KEY_START = r"""(?:[bru]?\\*["'`][^\s"'`]|[^\s=:,;)\]}{<][^\s,(]{5})"""
_LONG_VALUE_START = r"""(?:[bru]?\\*["'`])?[\w+/=.~:|%!-]{16}"""
_ARGUMENT = r"""(?P<secret>"[^"\n]+"|'[^'\n]+'|[^\s"'`\\;|&<>()-][^\s"'`\\;|<>\x1b]*)"""
# A word in a sentence, without its quotes or the punctuation that follows.
_WORD = r"""(?:\\*["'`]|\*\*)?(?P<secret>[^\s"'`\\\x1b]{5,}[^\s"'`\\\x1b.,;:)*?])"""
_PASSWORD = "(?i:password|passphrase|passwd)"
_LOG_IN = "(?i:(?:log(?:ged|ging|s)?|sign(?:ed|ing|s)?)[ -]?(?:in|on)(?:to)?|authenticate|connect)"
_BREAK = rf"(?:[ \t]|\\+t|{_NEXT_LINE})+"
_PGPASS = r":(?:\*|[A-Za-z_][\w-]*):(?:\*|[A-Za-z_][\w.@-]*):"
# Other arguments of the same command. None holds a pipe or ends the command.
_OTHERS = r"(?: +[^\s|;&]+)*? +"


def _assignment(kind: str, names: str, judge: values.Judge, value: str = _VALUE_START) -> Rule:
    pattern = f"(?P<lead>(?P<name>(?:{names})(?i:{_NAME_END}))(?:{_ASSIGN})){value}"
    return Rule(kind, pattern, assigns=judge)


def _argument(kind: str, before: str, accepts: Callable[[bytes], bool] = values.is_given) -> Rule:
    return Rule(kind, before + _ARGUMENT, accepts=accepts, unless=values.follows_another_option)


def _password(pattern: str, accepts: Callable[[bytes], bool], hint: str | None = None) -> Rule:
    return Rule("password", pattern, hint, accepts)


def _key(kind: str, pattern: str) -> Rule:
    whole = f"{_START}(?P<secret>(?:{pattern}){_ALNUM}*)"
    return Rule(kind, whole, hint=pattern, accepts=values.is_issued, unless=values.is_inside_base64)


# Where two rules find the same text, the earlier one names it.
RULES = (
    Rule(
        "private-key",
        f"{_BEGIN}(?:{_NO_MARKER}{_BASE64}{{60}}{_NO_MARKER}-*{_END}"
        rf"|{_KEY_LINES}(?:{_LAST_LINES}|(?:\n|\\n){_BASE64}+$)?"
        f"|{_GAP}+{_BASE64}{{4,}}{_GAP}*{_END})",
        hint=_BEGIN,
    ),
    Rule("private-key", f"(?:{_BASE64}{{60,}}{_GAP}*?)+{_LAST_LINES}", hint=_END),
    Rule("private-key", rf"Private-Lines: \d+(?P<secret>{_KEY_LINES})", hint="Private-Lines: "),
    # A PEM block in base64, as a kubeconfig holds it.
    Rule("private-key", f"key-data{_QUOTE}?: *{_QUOTE}?(?P<secret>{_BASE64}{{40,}})"),
    *(_key(kind, pattern) for kind, pattern in _PROVIDER_KEYS.items()),
    Rule("jwt", rf"{_START}(?P<secret>eyJ[\w-]{{8,}}\.[\w=-]{{2,}}(?:\.[\w-]+)+)", r"eyJ[\w-]+\."),
    Rule("telegram-token", r"(?P<secret>\d{8,}:AA[\w-]{32,})", hint=r":AA[\w-]{32}"),
    Rule("azure-secret", r"[\w~.]{3}\dQ~[\w~.-]{31,}", hint=r"\dQ~"),
    Rule(
        "webhook",
        r"(?:hooks\.slack\.com/(?:services|workflows|triggers)|discord(?:app)?\.com/api/webhooks)"
        r"/(?P<secret>\w+/[\w/-]{20,})",
        accepts=values.is_issued,
    ),
    Rule(
        "aws-secret-key",
        rf"(?i:aws_?secret(?:_?access)?_?key|secret[_ ]?access[_ ]?key){_QUOTE}?[ \t=:]+{_QUOTE}?"
        "(?P<secret>[A-Za-z0-9+/]{40,})",
        accepts=values.is_issued,
    ),
    # With no name, a secret key is known only by the id just before it.
    Rule(
        "aws-secret-key",
        r"""(?:AKIA|ASIA)[A-Z0-9]{16}(?:[\s,:;"'`|]|\\[nt"])+(?P<secret>[A-Za-z0-9+/]{40,})""",
        accepts=values.is_random,
    ),
    Rule(
        "password",
        r"""(?::|:\\)/\\?/[^\s:/?#"'<>\[]*:(?P<secret>[^\s/"<>]+)@[\w\[$%{<-]""",
        accepts=values.is_url_password,
    ),
    # A database's driver may take a slash in a password, where a browser would not.
    Rule(
        "password",
        r"""(?:postgres|mysql|mongodb|redis|amqp)[\w+]*://[\w.-]*:(?P<secret>[^\s"'<>@]+)@\w""",
        accepts=values.is_url_password,
    ),
    Rule(
        "password",
        r"""\w:(?P<secret>[^\s:"'`]+)@(?:tcp|unix)\(""",
        hint=r"@(?:tcp|unix)\(",
        accepts=values.is_given,
    ),
    Rule("token", r"://(?P<secret>\w{20,}):?@\w", accepts=values.is_random),
    Rule(
        "token",
        rf"(?i:authorization){_QUOTE}?\]?[ \t]*[:=,][ \t]*{_QUOTE}?"
        r"(?i:bearer|basic|token|bot|api-?key|negotiate|ntlm)[ \t]+(?P<secret>[\w.~+/|:-]{5,}\w=*)",
        accepts=values.is_header_token,
    ),
    # Any other scheme, which providers are free to invent.
    Rule(
        "token",
        rf"(?i:authorization){_QUOTE}?\]?[ \t]*[:=,][ \t]*{_QUOTE}?"
        r"[A-Za-z][\w-]* (?P<secret>[\w.~+/|:-]{15,}\w=*)",
        accepts=values.is_random,
    ),
    Rule("token", r"(?i:bearer)[ \t]+(?P<secret>[\w.~+/|-]{15,}\w=*)", accepts=values.is_random),
    Rule(
        "token",
        r"[?&;](?i:key|sig|signature|x-amz-signature|x-goog-signature|auth|jwt)="
        r"(?P<secret>[\w%.~+/=-]{16,})",
        accepts=values.is_random,
    ),
    Rule(
        "cookie",
        rf"(?:(?i:cookie){_QUOTE}?:[ \t]*|(?:--cookie|curl{_OTHERS}-b) +){_QUOTE}?"
        r"""(?P<secret>[\w.-]+=[^\s;"'`\\]+(?:; ?[\w.-]+=[^\s;"'`\\]*)*)""",
        accepts=values.is_cookie,
    ),
    _argument("password", r"--(?:[a-z]+-)*(?:password|passwd|passphrase) +", values.is_typed),
    _argument("password", r"--(?:[a-z]+-)*(?:password|passwd|passphrase)=", values.is_argument),
    # Encoders and compilers have passes too.
    _argument("password", r"--(?:[a-z]+-)*pass[ =]+", values.is_told),
    _argument("token", r"--(?:[a-z]+-)*(?:token|secret|api-?key) +", values.is_random),
    Rule(
        "password",
        rf"{_START}(?P<name>{secret_commands.NAMES})(?:\.exe)?[ \t]",
        hint=rf"(?:{secret_commands.NAMES})(?:\.exe)?[ \t]",
        reads=secret_commands.passwords,
    ),
    Rule("password", secret_tables.HEADING, reads=secret_tables.secrets),
    _argument("password", r"-pass(?:in|out|word)? +pass:|-(?:src|dest)?(?:store|key)pass +"),
    _argument("password", "(?i:ConvertTo-SecureString(?: -String)?) +", values.is_argument),
    # Piped to a program that reads it.
    _password(
        rf"(?:echo|printf) +(?:-n +)?{_ARGUMENT} *\|"
        r"(?:[^\n|;&]*(?:--password-stdin|passwd --stdin|--passphrase-fd 0)| *sudo -k?S)",
        values.is_argument,
        hint="--password-stdin|passwd --stdin|--passphrase-fd 0|sudo -k?S",
    ),
    _password(
        rf"[\w$}}]:{_LITERAL}(?:\\+n)?{_QUOTE}? *\| *(?:sudo +)?(?:/usr/sbin/)?chpasswd",
        values.is_argument,
        hint="chpasswd",
    ),
    _password(
        rf"chpasswd *(?:<<< *|<<-? *{_QUOTE}?\w+{_QUOTE}?{_BREAK}){_QUOTE}?[\w.$-]+:{_LITERAL}",
        values.is_argument,
    ),
    # SQL.
    _password(
        r"(?:(?:IDENTIFIED|' identified)(?i:(?: with \w+)? by)|PASSWORD"
        r"|(?i:(?:with|login|encrypted|(?:create|alter) (?:user|role) \S+) password))"
        r"(?: +| *= *N|\()(?P<secret>'[^'\n]+')",
        values.is_given,
    ),
    _password(r"(?i:set password for) \S+ *= *(?P<secret>'[^'\n]+')", values.is_given),
    _argument(
        "password", r"(?i:(?:create|alter) user \S+ identified(?: with \w+)? by) +", values.is_typed
    ),
    # Files of passwords: .netrc, .pgpass, shadow and .htpasswd, and servers' settings.
    _argument(
        "password",
        rf"(?:machine \S+|default){_BREAK}login \S+?{_BREAK}(?:account \S+?{_BREAK})?password +",
        values.is_typed,
    ),
    _password(rf"[\w*]:(?:\*|\d?[56]4\d\d){_PGPASS}{_LITERAL}", values.is_argument, _PGPASS),
    _password(rf"[\w*]:\d{{4,5}}{_PGPASS}{_LITERAL}", values.is_strong, _PGPASS),
    Rule("password", r"\w:(?P<secret>\$(?:apr1|2[aby]|[156y])\$[\w./$=]{20,})", r":\$\w+\$"),
    _argument(
        "password",
        r"(?:requirepass|masterauth|bindpw|rootpw|auth_pass|> (?:AUTH|auth)(?: [a-z]+)?"
        r"|(?:enable|username \S+(?: privilege \d+)?) (?:secret|password)(?: \d)?) +",
        values.is_told,
    ),
    # Sentences. The less the words promise a password, the more it must look like one.
    _password(
        rf"{_PASSWORD}(?: (?:for|of|on|to)(?: [\w.@-]+){{1,3}})?"
        rf"(?:(?: is| was|'s| will be)(?: now| still)?:?|(?: (?:set|changed|reset))? to) +{_WORD}",
        values.is_told,
    ),
    _password(rf"{_PASSWORD} for(?: [\w.@'-]+){{1,3}}: +{_WORD}", values.is_told),
    _password(rf"(?i:(?:with|and|using)(?: the)?|,) {_PASSWORD} +{_WORD}", values.is_told),
    _password(rf"{_PASSWORD}(?: +| *[|│] *){_WORD}", values.is_strong),
    _password(
        rf"{_WORD}(?:{_QUOTE}|`)? (?:as|is|for) (?:the|my|your|its) (?:\w+ )?{_PASSWORD}",
        values.is_told,
        hint=rf" (?:as|is|for) (?:the|my|your|its) (?:\w+ )?{_PASSWORD}",
    ),
    _password(
        rf"{_LOG_IN}(?: (?:to|at|on)(?: \S+){{1,2}})? (?:as|with|using)(?: the)?(?: user(?:name)?)?"
        rf" \S+ (?:with|using|and|/) +{_WORD}",
        values.is_told,
        hint=f"{_LOG_IN} (?:to|at|on|as|with|using) ",
    ),
    _password(
        rf"(?:{_LOG_IN} (?:as|with|using)|(?i:credentials|creds|login)(?: are| is|:)) +`?[\w.@-]+"
        rf"(?:[:/]|`? / ){_WORD}",
        values.is_told,
    ),
    Rule(
        "token",
        r"(?i:(?:my|this|our|the|your|new) (?:token|secret|api key)(?: is)?)"
        r""" +["'`]?(?P<secret>[\w-]{20,})""",
        accepts=values.is_generated,
    ),
    # A value alone on the line after its name, as YAML and wrapped JSON have it.
    Rule(
        "secret",
        rf"{_CREDENTIAL}{_QUOTE}?:(?: +[>|][+-]?)? *{_NEXT_LINE} +{_QUOTE}?"
        rf"""(?P<secret>[^\s"'`\\\x1b]*[\w=!]){_QUOTE}?,? *(?:[\r\n\x1b]|\\+[rn]|$)""",
        accepts=values.is_alone,
    ),
    Rule(
        "secret",
        r"(?:define|[sS]etenv|getenv|environ\.get|setdefault|setProperty"
        r"|[hH]eaders?(?:\.(?i:set|add|append|put))?)\( ?"
        rf"{_QUOTE}[\w.-]*{_CREDENTIAL}{_QUOTE}, *{_QUOTE}{_LITERAL}{_QUOTE}",
        accepts=values.is_alone,
    ),
    Rule(
        "secret",
        r"(?:ENV|setx|setenv|#define|set -[gxU]+|config(?: set| --global)?)"
        rf" +[\w./:-]*{_CREDENTIAL} +{_QUOTE}?{_LITERAL}",
        accepts=values.is_alone,
    ),
    # A literal as a fallback, in triple quotes, or in brackets on the next line.
    Rule(
        "secret",
        rf"{_CREDENTIAL} *(?:= *(?:{_QUOTE}{_QUOTE}|\({_NEXT_LINE} +)|(?:\|\||\?\?) *)"
        rf"{_QUOTE}{_LITERAL}{_QUOTE}",
        accepts=values.is_alone,
    ),
    Rule(
        "secret",
        rf"{_CREDENTIAL}(?:&quot;|”)? ?[:=] ?(?:&quot;|“)(?P<secret>[^\s&”]+)(?:&quot;|”)",
        accepts=values.is_alone,
    ),
    Rule(
        "secret",
        rf"gh secret set{_OTHERS}(?:--body|-b)[ =]{_QUOTE}?{_LITERAL}",
        accepts=values.is_given,
    ),
    Rule(
        "password",
        rf"(?:auth ?= ?|BasicAuth)\([^\s,()]+, *{_QUOTE}{_LITERAL}{_QUOTE}\)",
        accepts=values.is_given,
    ),
    # A call that takes a user and a password, or types into a password's field.
    _password(
        r"(?:[lL]ogin|[aA]uthenticate|[cC]onnect(?:ion)?|Credentials?|BasicAuth)"
        rf"\((?:[^\s,()]+, *){{1,2}}{_QUOTE}{_LITERAL}{_QUOTE}\)",
        values.is_strong,
    ),
    _password(
        rf"{_PASSWORD}[\]'\"\\]+(?:, *|\)\.(?:fill|type|send_?[kK]eys)\()"
        rf"{_QUOTE}{_LITERAL}{_QUOTE}\)",
        values.is_told,
    ),
    _password(rf"{_PASSWORD}{_QUOTE}>(?P<secret>[^\s<]+)</", values.is_told),
    Rule(
        "password",
        r"<(?i:password|passphrase|secret|api_?key)>(?P<secret>[^\s<]+)</",
        accepts=values.is_given,
    ),
    _assignment(
        "password",
        "(?i:password|passwd|passphrase|[_.-]pass|pwd|_pw)|PGPASS|SSHPASS"
        "|(?i:passwort|contraseña|senha|пароль)|密码|パスワード",
        values.is_password,
    ),
    _assignment("api-key", "(?i:api[_ -]?key)", values.is_key, _KEY_START),
    _assignment("secret", f"(?i:secret|(?:{_KEY_USES})[_.-]?key)", values.is_key, _KEY_START),
    _assignment("token", "(?i:token)", values.is_token, _KEY_START),
    _assignment("secret", "(?:API_KEY|TOKEN|SECRET|PASSWORD)(?:_[A-Z0-9]+)+", values.is_qualified),
    _assignment(
        "secret",
        r"_KEY|_PAT|(?i:credentials?|authorization|auth|psk)",
        values.is_opaque,
        _LONG_VALUE_START,
    ),
)
