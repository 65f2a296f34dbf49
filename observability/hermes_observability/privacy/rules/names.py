"""The names and words that say that a secret is near, in many languages."""

import re
from functools import cache, lru_cache
from typing import NamedTuple

from hermes_observability.model.spans import GUESS
from hermes_observability.privacy.rules.grades import Grade


class Name(NamedTuple):
    """A family of names. The pattern sees a name's words in lower case, joined by `_`, and must match the last ones."""

    kind: str
    needs: Grade  # of a value that is assigned to it
    pattern: str
    catches: str
    leaves: str
    assigned: bool = True  # otherwise it only hints that a secret may follow


# A text is searched for the stems in lower case, each by a rare letter. Words count only if whole.
STEMS = ("p(?:ass|w|arol)", "k(?:ey|en(?<=token)|ennwort|odeord)", "secre")
_PASSWORD_WORDS = """senha senhas clave contrasena contrasenya parool haslo heslo hesla salasana salasanasi salasanani
    losenord adgangskode jelszo sifre sifresi sifrem sandi laluan lozinka geslo slaptazodis mdp motdepasse
    zugangscode nenosiri matkhau khau psk pword psw pswd wachtwoord"""
_KEY_WORDS = """chave chiave cle clef llave schluessel sleutel klucz nyckel anahtar anahtari
    kunci jeton geheimnis segredo"""
_PIN_WORDS = "pin otp totp cvv cvc puk geheimzahl"
_LOGIN_WORDS = """login logon signin wifi wlan wpa unlock decrypt encrypt encrypted
    zugangsdaten zugang anmeldung anmelden jwt
    identifiants acceso acesso accesso inloggen hmac bcrypt ftp sftp smtp authenticate authenticated authorize"""
_CREDENTIAL_WORDS = "auth basicauth authtok cred creds credential credentials credenciales credenciais credenziali"
_OTHER_WORDS = """authorization pat sig signature salt pepper cookie bearer appid sid sessionid jsessionid phpsessid
    codes code license licence community"""
WORDS = " ".join((_PASSWORD_WORDS, _KEY_WORDS, _PIN_WORDS, _LOGIN_WORDS, _CREDENTIAL_WORDS, _OTHER_WORDS)).split()

# These are not ASCII, and count also at the start of a longer word, or inside one where a script has no spaces.
_PASSWORDS_ABROAD = """contraseña hasło hasła lösenord jelszó şifre parolă slaptažod lykilorð khẩu парол
    лозинк құпиясөз κωδικό συνθηματικ
    密码 密碼 口令 パスワード パスフレーズ 合言葉 비밀번호 비번 암호 패스워드
    المرور السر مرور عبور گذرواژه پسورد ورڈ סיסמ
    पासवर्ड পাসওয়ার্ড கடவுச்சொல் รหัสผ่าน პაროლ գաղտնաբառ"""
_KEYS_ABROAD = """clé schlüssel anahtarı klíč khóa ключ токен секрет κλειδί
    密钥 秘钥 密鑰 金鑰 令牌 凭证 憑證 授权码 キー トークン シークレット 鍵
    토큰 시크릿 인증키 키 مفتاح رمز کلید توکن מפתח אסימון טוקן कुंजी टोकन คีย์ โทเค็น"""
_PINS_ABROAD = "пин-код 验证码 驗證碼 暗証番号 認証コード 인증번호"
_LOGINS_ABROAD = "логин доступ вход 登录 登入 账号 帳號 ログイン 로그인 계정"
ABROAD = " ".join((_PASSWORDS_ABROAD, _KEYS_ABROAD, _PINS_ABROAD, _LOGINS_ABROAD)).split()

#: Before a space and a word such as `key`, these belong to its name.
LEADING = frozenset(
    """api secret private access signing encryption master license licence product auth app admin bot refresh client
    subscription recovery backup verification security activation shared session public primary foreign cache host
    idempotency partition sort object page next gpg pgp
    ssh door alarm unseal boarding render day guest season publishable""".split()  # noqa: SIM905
)


def _any(*words: str) -> str:
    return "|".join(" ".join(words).split())


_OWNERS = "db|database|pg|sql|smtp|mail|user|admin|root|redis|ftp|ssh|auth|store|key|bind|wifi|require|login"
NAMES = (
    Name(
        "password",
        Grade.WORD,
        rf"[a-z]*(?:pass_?(?:word|wd|phrase|code))|(?:{_OWNERS})_?(?:pass|pwd?)|pwd",
        "DB_PASSWORD=swordfish",
        "test_reset_password: FAILED",
    ),
    Name(
        "password",
        Grade.CHOSEN,
        r"[a-z]*(?:pass(?:wort|ord)|kennwort|kodeord)(?:e[st]?|s)?|parol[a-z]{0,4}|passe|"
        rf"{_any(_PASSWORD_WORDS, _PASSWORDS_ABROAD)}",
        "логин: admin, пароль: §",
        "Пароль: не менее 12 символов",
    ),
    Name("password", Grade.CHOSEN, r"pass|[a-z]{0,8}pwd?|passwords", "ADMIN2_PW=hunter22", "TESTS_PASS=147"),
    Name(
        "pin",
        Grade.COMPLEX,
        r"(?:pin|recovery|backup|verification|security|access|activation|door|alarm)_?codes?|"
        + _any(_PIN_WORDS, _PINS_ABROAD),
        "The card's PIN is 4821.",
        "LED_PIN = 13",
    ),
    Name(
        "secret",
        Grade.WORD,
        r"(?:client|app|api|jwt|session|signing|webhook|shared|consumer|auth|cookie)_?secret|secret_?key",
        "JWT_SECRET=swordfish",
        "client_secret=client_secret,",
    ),
    Name("secret", Grade.CHOSEN, r"[a-z]*secret[oa]?|geheimnis|segredo", "secret: §", "The Chef's Secret: 25% off"),
    Name(
        "token",
        Grade.CHOSEN,
        r"(?:access|refresh|auth|api|bot|bearer|session|security|private|app|id|admin|client)_?token",
        "{'accessToken': '§'}",
        "access_token = response.token2",
    ),
    Name("token", Grade.COMPLEX, r"[a-z]*token|jeton", "SLACK_TOKEN=§", "next_page_token=§"),
    Name(
        "api_key",
        Grade.CHOSEN,
        r"[a-z]*(?:api|private|access|signing|encryption|master|licen[sc]e|product|account|auth|app|subscription|admin"
        r"|role|priv|client|shared|consumer|hmac|jwt|recovery|unseal)_?key",
        "X-Api-Key: §",
        "api_key: lm-studio",
    ),
    Name("authorization", Grade.COMPLEX, "authorization|bearer", "Authorization: Basic §", "Authorization: Bearer $T"),
    Name("cookie", Grade.COMPLEX, "cookie", "Cookie: theme=dark; sid=§", "Cookie: theme=dark"),
    Name(
        GUESS,
        Grade.COMPLEX,
        r"secrets|(?:api|access)_?(?:keys|tokens)|[a-z]+_key|key_(?:material|content)|pat|salt|pepper|appid|"
        + _any(_CREDENTIAL_WORDS, _KEY_WORDS, _KEYS_ABROAD),
        "API密钥：§",
        "credentials: include",
    ),
    Name(
        GUESS,
        Grade.RANDOM,
        r"[a-z]*keys?|tokens|sig|(?:j|php)sess(?:ion)?id|sessionid|connect_sid|licen[sc]e"
        r"|(?:auth|authorization|invite)_code|(?:amz|goog)_signature|community",
        "GET /weather?q=Berlin&key=§",
        "S3_KEY=reports/2024/q1-summary.csv",
    ),
    Name(
        GUESS,
        Grade.COMPLEX,
        rf"wi_fi|{_any(_LOGIN_WORDS, _LOGINS_ABROAD)}",
        "You can unlock it with §",
        "login failed for user42",
        assigned=False,
    ),
)

#: Names that end like a secret's, and are something else's.
_OTHER_THINGS = re.compile(
    r"(?:^|_)(?:(?:pub|public|publishable|primary|foreign|cache|idempotency|partition|sort|row|object|s|host|site|gpg"
    r"|pgp|ssh|dedup|routing|issue|project|translation|hot|mon|tur|session|parameter)_?keys?"
    r"|(?:page|next|continuation|cursor|sync|eos|bos|pad|unk|cancellation|pagination|resume)_?token"
    r"|(?:existing|pull|tls)_secrets?|(?:hashed|encrypted|has|is|use|show|forgot)_pass[a-z]*|oldpwd|(?:gpio|led)_pin"
    r"|(?:boarding|render|day|guest|season|tests?)_pass)$"
)
#: After a secret's name, these say which one it is, or in what form.
_QUALIFIERS = re.compile(
    r"prod(?:uction)?|dev(?:elopment)?|stag(?:e|ing)|test|live|old|new|base|value|stg|prd|qa|uat|sandbox|local|ci|us|eu"
    r"|readonly|r[ow]|admin|root|primary|secondary|replica|backup|previous|[bv]|data|string|binary|plain(?:text)?|hex"
    r"|confirm(?:ation)?|api|db"
)
#: These say that the value is about the secret, and is not the secret.
_DESCRIPTIONS = re.compile(
    r"(?:file|filename|path|dir|url|uri|endpoint|host|name|id|arn|ref|var|header|param|prefix|suffix|type|kind"
    r"|format|pattern|re|regex|char|alphabet|algorithm|alg|hash|hasher|digest|sha|fingerprint|method|mode|version|label"
    r"|prompt|hint|message|error|length|len|size|count|limit|ttl|timeout|expire|expiry|expiration|at|time|date|policy"
    r"|provider|source|store|backend|manager|class|command|cmd|scope|issuer|audience|address|model|encoding|usage"
    r"|agent|username|checksum|key|token|env)s?"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\x00-\x7f]+")
_MOST_SUFFIXES = 3


@cache
def _names() -> re.Pattern[str]:
    return re.compile(f"(?:^|_)(?:{'|'.join(f'({name.pattern})' for name in NAMES)})$")


@lru_cache(maxsize=4096)
def secret_name(written: str) -> Name | None:
    """What goes by that name, if it is a secret. Under a suffix that is not known, it is only a guess."""
    words = (
        [word.lower() for word in _WORD.findall(written)] if written.isascii() else [written.lower().replace("i̇", "i")]
    )
    certain = True
    for _ in range(min(_MOST_SUFFIXES + 1, len(words))):
        joined = "_".join(words)
        if _OTHER_THINGS.search(joined):
            return None
        if (found := _names().search(joined)) and found.lastindex:
            name = NAMES[found.lastindex - 1]
            if certain:
                return name
            return None if name.needs is Grade.RANDOM else name._replace(kind=GUESS, needs=Grade.COMPLEX)
        if _DESCRIPTIONS.fullmatch(last := words.pop()):
            return None
        certain &= bool(_QUALIFIERS.fullmatch(last))
    return None
