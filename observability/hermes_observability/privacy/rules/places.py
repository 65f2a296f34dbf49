"""Where secrets stand: beside their names, and in commands, calls, addresses and the replies of secret stores."""

from typing import NamedTuple

from hermes_observability.model.spans import GUESS
from hermes_observability.privacy.rules.grades import Grade

#: A quote, in text that may have been escaped as JSON any number of times.
Q = r"""(?:\\{0,7}+["'`])"""
_ = r"[ \t]{0,60}+"
_GAP = r"\s{0,80}+"
_USER = r"[\w.@\\/-]{1,80}+"


class Link(NamedTuple):
    """A way from a secret's name to its value, as patterns for the text just before and just after the name."""

    before: str
    after: str
    needs: Grade  # the value must also have the grade that the name needs
    catches: str
    leaves: str
    guess: bool = False


_NAMING = rf"(?:(?<![a-z_])(?:name|key|id|label)|Name|Key){Q}?+ ?[=:] ?{Q}?+[\w/]{{0,60}}"
_SETTERS = r"(?:config|configure|secrets) set|set -\w{1,3}|(?i:setx|setenv)|#define|_header|ENV"
_IS = (
    r"is|was|be|to|are|as|now|ist|lautet|war|auf|es|era|est|é|è|är|er|on|je|jest|to|este|adalah|là|это|на|είναι|هي|هو"
    r"|היא|הוא|है|คือ"
)
LINKS = (
    Link(
        "",
        rf"{Q}?+\]?(?:\*\*|__)?{_}(?::(?: ?&?(?:str|[sS]tring) =|\*\*(?= )|=)?|=>|\??=|：|＝|<-)(?![=:])",
        Grade.WORD,
        'config["api_key"] = "§"',
        "if password == other2024:",
    ),
    Link(r"\$\{", r":?+(?:[-=]|(?<=:)(?![?+]))", Grade.WORD, "${DB_PASSWORD:-§}", "${DB_PASSWORD:?missing}"),
    Link(
        rf"\w\( ?{Q}\W{{0,2}}",
        rf"{Q}, ?(?:(?:default|fallback|value)\w{{0,6}} ?[=:] ?)?(?={Q})",
        Grade.CHOSEN,
        "define('DB_PASSWORD', '§');",
        'get("api_key", "base_url")',
    ),
    Link(
        rf"\w\( ?{Q}-{{0,2}}",
        rf"{Q},[^()\n]{{0,120}}? default=(?={Q})",
        Grade.WORD,
        'add_argument("--api-key", type=str, default="§")',
        'add_argument("--api-key", default=None)',
    ),
    Link(
        "(?<![\\w-])--?",
        rf"{Q}?+(?:,{_GAP}|{_}\n{_}- |{_}(?:\\+{_GAP})?(?<=\s))(?!{Q}?-)",
        Grade.CHOSEN,
        "args:\n  - --password\n  - §",
        "use --password instead",
    ),
    Link(
        "",
        rf"{Q}?+[\])]?+(?: (?:or|\|\||\?\?|\?:|\{{) | \| default\(|\.(?:orElse|unwrap_or)\(| [!=]==? )(?={Q})",
        Grade.CHOSEN,
        "process.env.JWT_SECRET || '§'",
        'token or "none given"',
    ),
    Link(
        "",
        rf"(?:(?:: ?|\[\d*\]| )[\w&\[\]]{{0,20}})? ?[=:] ?(?:Field\(default=|(?:new )?[\w:.\[\]]{{0,8}}"
        rf"(?:Secret|String|Some|byte)[\w:]{{0,8}}\()?(?={Q})",
        Grade.CHOSEN,
        'db_password: SecretStr = Field(default="§")',
        'password = String("")',
    ),
    Link(
        f"variable {Q}",
        rf"{Q} \{{[^{{}}]{{0,200}}?default{_}= (?={Q})",
        Grade.WORD,
        'variable "db_password" {\n  default = "§"\n}',
        'variable "db_password" {\n  type = string\n}',
    ),
    Link(
        _NAMING,
        rf"(?:(?!(?i:name|key)\W)[^{{}}]){{0,160}}?(?:(?<![a-z_.])value|Value){Q}?+(?:=| ?: ?| = )(?![=:|>])",
        Grade.WORD,
        "- name: DB_PASSWORD\n  value: §",
        "- name: DB_PASSWORD\n  valueFrom: {}\n- name: PORT\n  value: 5432a",
    ),
    Link(
        r"(?:--name|secret set) \S{0,60}",
        rf"{Q}?+ [^\n|;]{{0,80}}?(?<= )(?:--value|--body|-b)[ =]",
        Grade.WORD,
        "az keyvault secret set --name db-password --value §",
        "az keyvault secret show --name db-password",
    ),
    Link(
        rf"(?:{_SETTERS}) (?:--?\w{{1,9}} )?(?:\S{{1,60}}:)?",
        " (?![-=])",
        Grade.WORD,
        "aws configure set aws_secret_access_key §",
        "hermes config set memory.key enabled",
    ),
    Link(
        r"(?i:with|user \S{1,40}|login|encrypted) ",
        r" (?=\\{0,7}')",
        Grade.WORD,
        "ALTER USER app WITH PASSWORD 'swordfish';",
        "ALTER USER app WITH PASSWORD NULL;",
    ),
    Link(
        rf"<(?:\w{{1,20}}:)?|{_NAMING}|<(?:name|key)>",
        rf"(?:{Q}|</(?:name|key)>{_GAP}<(?:value|string)| [^<>\n]{{1,160}}+)?>(?:<!\[CDATA\[)?(?=[^\s<]{{1,4000}}+<)",
        Grade.WORD,
        "<key>APIKey</key>\n<string>§</string>",
        "<label>Password</label>",
    ),
    Link(
        r"""(?:\A|[\n"|│])[ \t`*]{0,24}""",
        rf"""[`*]{{0,2}}[ \t]{_}(?:[|│]{_})?(?=[^\s|=-]\S{{0,200}}+{_}(?:[\n"#|│]|\Z)|\S{{1,200}}",)""",
        Grade.CHOSEN,
        "| DB_PASSWORD | § |",
        "password VARCHAR(255) NOT NULL,",
    ),
    Link(
        "",
        rf"[^\W\d]{{0,6}}+(?:[ \t]++[^\s.:=,;]{{1,24}}+){{0,7}}?"
        rf"(?: (?:{_IS})(?: ?:)? |{_}[:：](?![?+]){_GAP}| (?:[—–→-]|->) )",
        Grade.CHOSEN,
        "The password for the router is hunter22.",
        "The password is case-sensitive.",
        guess=True,
    ),
    Link(
        "",
        r"[^\x00-\x7f]{0,8}?(?:[是为為成はを는은]|(?<=[^\x00-\x7f]))[：:]? ?(?=[!-~「“])"
        r"| (?=\S{0,40}\d|\S{3,20}-\S{3,20}-)",
        Grade.CHOSEN,
        "数据库密码是hunter22，请保密",
        "密码是8位以上",
        guess=True,
    ),
)


class Place(NamedTuple):
    """A place that tells of a secret. The pattern starts at one of the words, and ends where the secret begins.

    A group named `secret` marks the secret instead. The words are whole runs of letters, in lower case.
    """

    words: str
    pattern: str
    catches: str
    leaves: str
    kind: str = "password"
    needs: Grade = Grade.WORD
    before: str = ""  # a pattern for the text up to the word


_ARGUMENTS = r"[\w.-]{0,12}+ (?:(?:[^\n|;&]|(?<=\\)\n|(?<=\\ )\n){0,240}? )??"
_LOGIN = rf"{Q}{_USER}{Q}, ?(?={Q})"
_INPUT = rf"(?:echo(?: -\w{{1,2}})?|printf(?: {Q}%s\s{{0,9}}{Q})?) "
# Wrappers that run a command as another user take the password from their input with -S. Filters do not.
_READS = r"(?:-password-stdin|--with-token|\b(?:ch)?passwd\b|--passphrase-fd|do -k?S|secret (?:put|set|create))"
_VALUE = rf"(?:[Vv]alue{Q}?+: ?|--value[ =]|payload{Q}?+:{_GAP}\{{?{_GAP}{Q}?+data{Q}?+: ?)"
_STORED = rf"(?:SecureString|CONCEALED|keyName{Q}: ?{Q}(?:key|kerb)\d|sensitive{Q}: ?true)"


def _flag(commands: str, flag: str, catches: str, leaves: str, kind: str = "password") -> Place:
    """A command whose secret follows a flag."""
    return Place(commands, rf"[a-z]++{_ARGUMENTS}{flag}(?![-\s])", catches, leaves, kind)


PLACES = (
    _flag("mysql mysqldump mysqladmin mariadb rar unrar", "-p", "mysql -u root -p§ shop", "mysql -P3306 -p shop"),
    _flag("z za", "(?<= )-p", "7z x -p§ a.7z", "7z x -p a.7z")._replace(before="7"),
    _flag(
        "mongo mongosh mongodump mongorestore mongoexport mongoimport cqlsh useradd usermod login rabbitmqadmin",
        "-p ",
        "docker login -u ann -p § host",
        "docker login -u ann -p $PASSWORD",
    ),
    Place(
        "u",
        rf"u[ :]{Q}?{_USER}{Q}? (?:[^\n|;]{{0,80}}? )??(?:-[pP] |/p:)",
        "tool -u ann -p § host",
        "run -u 1 -p 80:80",
        needs=Grade.CHOSEN,
        before=" [-/]",
    ),
    Place(
        "vault wandb",
        r"\w++ login (?:-\S{1,60}+ ){0,4}+(?:token=)?+(?!\S{0,40}?=\w)",
        "vault login §",
        "vault login first",
        needs=Grade.CHOSEN,
    ),
    Place("sshpass", r"sshpass -p ?", "sshpass -p § ssh host", "sshpass -e ssh host"),
    _flag("zip unzip sqlcmd bcp ipmitool mosquitto", "-P ", "unzip -P § a.zip", "unzip -p a.zip b"),
    _flag(
        "ldapsearch ldapadd ldapmodify ldapdelete ldappasswd ldapwhoami generic internet",
        "-w ",
        "ldapsearch -D cn=admin -w § -b dc=shop",
        "ldapsearch -W -b dc=shop",
    ),
    _flag("openssl", r"(?:-k |-pass\w{0,3} pass:)", "openssl pkcs12 -passin pass:§", "openssl rsa -passin env:P"),
    _flag("keygen", "-[NP] ", "ssh-keygen -N §", "ssh-keygen -N '' -f id"),
    _flag("redis valkey", "-a ", "redis-cli -h cache -a § ping", "redis-cli -h cache ping"),
    _flag("snmpwalk snmpget snmpset", "-[cAX] (?!public)", "snmpwalk -v2c -c § host", "snmpwalk -c public host"),
    _flag("http xh", rf"-a {Q}?{_USER}:", "http -a ann:§ localhost/", "http -a ann localhost/"),
    _flag("lftp", rf"-u {Q}?{_USER},", "lftp -u ann,§ host", "lftp -u ann host"),
    _flag("smbclient rpcclient", rf"-U {Q}?{_USER}%", "smbclient //a/b -U ann%§", "smbclient //a/b -U ann"),
    _flag("curl", rf"(?:-[a-zA-Z]{{0,3}}u|--(?:proxy-)?user)[ =]?{Q}?{_USER}:", "curl -u ann:§ a", "curl -u ann:$P a"),
    _flag("curl", rf"(?:-b|--cookie)[ =](?={Q}?\w+=)", "curl -b 'id=§' a", "curl -b cookies.txt a", "cookie"),
    _flag(
        "htpasswd", rf"-[a-zA-Z]{{0,3}}b[a-zA-Z]{{0,3}} (?:\S{{1,200}} )?{_USER} ", "htpasswd -cb a b §", "htpasswd a b"
    ),
    _flag("gh", r"secret set [^\n|;]{0,120}? (?:-b|--body)[ =]", "gh secret set A -b §", "gh pr create --body hi2024"),
    _flag("rabbitmqctl", rf"(?:add_user|change_password) {_USER} ", "rabbitmqctl add_user a §", "rabbitmqctl status"),
    _flag("mc", rf"alias set {_USER} \S{{1,200}} {_USER} ", "mc alias set a http://b ann §", "mc alias list"),
    _flag("sqlplus expdp impdp", r"\w{1,60}+/(?P<secret>[^\s@]{3,120}+)(?:@|\b)", "sqlplus app/§@db", "sqlplus / as a"),
    Place(
        "net",
        rf"net (?:user {_USER}|use [^\n]{{0,80}}?/user:{_USER}) (?![/*])",
        "net user a § /add",
        "net user a *",
        needs=Grade.CHOSEN,
    ),
    Place("wpa", rf"wpa_passphrase (?:{Q}[^\"'\n]{{1,40}}{Q}|\S{{1,40}}) ", "wpa_passphrase a §", "wpa_passphrase a"),
    Place("requirepass masterauth rootpw bindpw", r"\w++ ", "requirepass swordfish", "set requirepass in the file"),
    Place("snmp", "snmp-server community (?!public)", "snmp-server community § RO", "snmp-server community public"),
    Place(
        "identified",
        rf"(?i:identified (?:with \w{{1,40}} )?by )(?={Q}|\S*+;)",
        "IDENTIFIED BY '§'",
        "identified by name",
    ),
    Place("securestring", rf"(?i:SecureString (?:-String )?)(?={Q})", 'ConvertTo-SecureString "§"', "SecureString $a"),
    Place(
        "echo printf",
        rf"{_INPUT}(?=[^|\n]{{3,200}}+\|[^|\n]{{0,160}}?{_READS})",
        "echo § | chpasswd",
        "echo hi | jq -S .",
    ),
    Place(
        "echo printf",
        rf"{_INPUT}{Q}?{_USER}:(?=[^|\n]{{3,200}}+\| ?base64)",
        "echo -n ann:§ | base64",
        "echo hi | base64",
    ),
    Place("stdin gh chpasswd", r"(?:stdin|gh auth|chpasswd)[^\n|;]{0,120}?<<< ?", "gh auth login <<< §", "cat <<< hi"),
    Place(
        "auth login networkcredential httpbasicauth basicauth setbasicauth authenticate",
        rf"\w++(?:\(|=\(|: ?\[){_LOGIN}",
        'get(url, auth=("ann", "§"))',
        'login("ann", password)',
    ),
    Place(
        "mysqli getconnection pdo connect",
        rf"\w++\((?:{Q}[^\"'\n]{{1,200}}+{Q}|[^,()]{{1,80}}+), ?(?:\d{{1,5}}, ?)?{_LOGIN}",
        'DriverManager.getConnection(url, "app", "§");',
        'connect(url, "app", secret)',
        needs=Grade.CHOSEN,
    ),
    Place(
        "tcp unix",
        r"(?:tcp|unix)\(",
        'dsn := "app:§@tcp(db)/a"',
        'dsn := "app:%s@tcp(db)/a"',
        "url_password",
        before=r"""(?<![\w.-])[\w.-]{1,60}+:(?P<secret>[^\s"'\\]{3,120})@""",
    ),
    Place(
        "thin",
        r"thin:\w{1,60}+/(?P<secret>[^\s@]{3,120}+)@",
        "jdbc:oracle:thin:a/§@//db",
        "jdbc:oracle:thin:@//db",
        "url_password",
    ),
    Place(
        "admin root administrator",
        r"[A-Za-z]++(?:[/:](?![\d:/])| and )",
        "it is admin:§ there",
        "see admin/settings2 and root:root",
        GUESS,
        Grade.COMPLEX,
        before=r"(?<![\w/.:-])",
    ),
    Place(
        "admin root", r"[A-Za-z]++ / ", "log in as admin / hunter22", "admin / editor", GUESS, Grade.CHOSEN, r"(?<!_)"
    ),
    Place("setuser", rf"(?i:setuser){_ARGUMENTS}>", "ACL SETUSER ann on >§", "ACL SETUSER ann on"),
    Place(
        "assword",
        rf"assword:?{Q}[\s{{]{{1,20}}send (?:-- )?",
        'expect "assword:"\nsend "§"',
        'expect "assword:"\nsend "$a"',
    ),
    Place(
        "log sign logged signed",
        r"(?i:[a-z]++[ -]?(?:in|on)(?:to)?)\b[^\n]{0,80}?(?: with| using| and| /) ",
        "Sign in with §",
        "Sign in with Google",
        GUESS,
        Grade.COMPLEX,
    ),
    Place(
        "mnemonic seed phrase",
        r"(?i:[a-z]++(?:[ _]phrase)?)(?: is)?[\W]{1,12}+(?P<secret>(?:(?!the |and )[a-z]{3,8} ){11,23}[a-z]{3,8}+)",
        "seed phrase: " + "otter maple lantern " * 4,
        "A seed phrase is a list of twelve words that can restore the whole wallet",
        "secret",
    ),
    Place(
        "securestring concealed keyname sensitive",
        rf"{_STORED}(?:[^}}\n]|(?<=\{{)\}}|\n(?! *\n)){{0,600}}?{_VALUE}",
        '{"Type": "SecureString", "Value": "§"}',
        '{"Type": "SecureString"}, {"Value": "eu-west-1"}',
        "secret",
    ),
    Place(
        "securestring concealed sensitive",
        _STORED,
        "put-parameter --value § --type SecureString",
        "put-parameter --value $A --type SecureString",
        "secret",
        before=rf"""{_VALUE}{Q}?+(?P<secret>[^\s"'\\]{{3,400}}+)[^{{}}]{{0,120}}""",
    ),
    Place(
        "secrets",
        rf"(?:(?<=\.vault\.azure\.net/)secrets/|secrets/[\w-]{{1,255}}+/versions/)[\s\S]{{0,600}}?{_VALUE}",
        '{"name": "projects/1/secrets/db/versions/2", "payload": {"data": "§"}}',
        '{"name": "projects/1/secrets/db/versions/2", "state": "ENABLED"}',
        "secret",
    ),
)


_PG_NAME = r"(?:\*|[A-Za-z_][\w.@-]{0,62}+)"
#: Places that no word announces. Each pattern starts at a sign, so that a text is quick to search for it.
ROWS = (
    Place(
        "",
        rf""":(?:\*|\d{{4,5}}):{_PG_NAME}:{_PG_NAME}:(?P<secret>(?:\\++:|\\(?!\\*+")|[^\s:"'\\]){{3,200}}+)(?!:)""",
        "localhost:*:shop:app:§",
        "app.py:1204:case:other:return2024",
        before=r"""(?<![^\s"'|])(?:\*|[\w./-]{1,120}+(?<!\.py)(?<!\.[jt]s))""",
    ),
)


class Setting(NamedTuple):
    """What stands around a long random word and gives it away, as patterns for the text before and after it."""

    after_one_of: str  # the characters that it can follow, and
    just_after: str  # a pattern for the 8 before it: both are quicker to rule out than `before`
    before: str
    after: str
    catches: str
    leaves: str
    kind: str = GUESS
    needs: Grade = Grade.COMPLEX


_PATH = r"""[^\s"']{0,160}"""
_NOT_SECRET = (
    r"ID\b|IDS|_ID_|SID|SHA|MD5|HASH|SUM|DIGEST|COMMIT|REV|VERSION|TAG|REF|NAME|PUB|GPG|SITE|PRINT|ADDR|BUILD|INSTANCE"
    r"|TENANT|ORG|PROJECT|ACCOUNT|USER|CHANNEL|SHEET|FOLDER|BUCKET|ZONE|HOST|MODEL|CHAR|ALPHABET|CACHE|CURSOR|PAGE"
)
SETTINGS = (
    Setting(
        "/",
        "/",
        rf"(?:hooks\.slack\.com|discord(?:app)?\.com\\*/api\\*/webhooks){_PATH}/",
        "",
        "https://hooks.slack.com/services/T0/B0/§",
        "https://hooks.slack.com/services/T0/B0/XXXXXXXXXXXXXXXXXXXXXXXX",
        "webhook",
    ),
    Setting(
        "/=",
        "[/=]",
        rf"://{_PATH}(?:(?i:hook|/mcp/|[/-]ping|/push|trigger|reset|invite|magic|private|quiknode|rtmp){_PATH}[/=]"
        r"(?<!/commit/)(?<!id=)|/(?:v\d|key|token|live\d?)/|[?&](?:code|[kpt]|access|api)=)",
        "",
        "https://tools.test/api/mcp/s/§/mcp",
        "https://code.test/shop/commit/§",
    ),
    Setting(
        "\"'`",
        rf"[(,] ?b?{Q}",
        rf"(?:\)|(?i:client|api|sdk|init|initialize|configure|connect|bot|cipher|fernet|parser|sign|verify)\w{{0,12}}"
        rf"|new [A-Z]\w{{1,30}}(?<!Id)(?<!ID)(?<!Guid))\((?:[^()\n]{{1,80}}, )?b?{Q}",
        Q,
        'require("stripe")("§")',
        'new ObjectId("§")',
    ),
    Setting(
        ":",
        ":",
        r"\w@[\w.-]{1,60}\.[a-z]{2,6}:|\d\.\d{1,3}:\d{2,5}:\w{1,40}:",
        "",
        "ann@shop.test:§",
        "shop.test:§",
        "password",
    ),
    Setting(
        " ", " (?:/|and) ", r"\w@[\w.-]{1,60}\.[a-z]{2,6} (?:/|and) ", "", "ann@shop.test / §", "ann@shop.test wrote §"
    ),
    Setting(":", ":", r"(?<![\w/:])(?!sha)[\w.-]{1,60}:", r"@[\w.-]+[:/]", "ann:§@db:5432/shop", "image:§ from db"),
    Setting(
        "\"'",
        rf", ?b?{Q}",
        rf"\b(?!(?i:assert|expect|get|find|fetch|delete|remove|update|check|print|log))\w++\([^()\n]{{1,160}}, ?b?{Q}",
        rf"(?<![0-9a-f-]{{36}}){Q}\)",
        'Redis("cache", 6379, 0, "§")',
        'assertEqual(digest, "§")',
        needs=Grade.RANDOM,
    ),
    Setting(
        "=\"' ",
        rf"[A-Z\d] ?= ?{Q}?",
        rf"(?<![\w$])(?![A-Z_\d]{{0,60}}(?:{_NOT_SECRET}))[A-Z][A-Z\d]{{0,30}}_[A-Z_\d]{{1,40}} ?= ?{Q}?",
        rf"{Q}?(?:\s|{Q}|\Z)",
        "SLACK_SIGNING=§",
        "GIT_COMMIT=§",
        needs=Grade.RANDOM,
    ),
    Setting(
        '"',
        rf"[sh]{Q}: ?{Q}",
        rf"{Q}(?:access|refresh){Q}: ?{Q}",
        Q,
        '{"access": "§"}',
        '{"etag": "§"}',
        needs=Grade.RANDOM,
    ),
    Setting(" \"'", rf"(?:-u|ser) {Q}?", rf"-(?:u|-user) {Q}?", rf":(?:\s|{Q})", "curl -u §: host", "id -u §"),
    Setting(
        '"',
        rf"t{Q}: {Q}",
        rf"\A\{{{Q}output{Q}: {Q}",
        rf"(?<![0-9a-f-]{{12}}){_GAP}{Q}",
        '{"output": "§"}',
        '{"id": "§"}',
        needs=Grade.RANDOM,
    ),
)

#: Just before a value that is merely near a secret's name, these say that it is something else.
OTHER_LABELS = (
    r"(?:(?<![a-z])(?i:h1|u?u?id|sha\d*|md5|hash|checksum|digest|commit|rev|revision|etag|fingerprint|thumbprint|serial"
    r"|version|request|req|trace|span|ticket|order|ref|branch|build|job|run|pod|container|image|model|class|def|import"
    r"|function|name|user|username|ssid|host|account|tenant|by|(?<!asked )for|from|at|see|public key|ssh-\w+|policy"
    r"|(?<!log )(?<!sign )(?<!sana )(?<!sanasi )[io]n)|[a-z](?:Id|ID|Hash|Name))\W{1,6}"
)
