"""Secrets as they stand in ordinary files and commands, written for this project. `§` is the secret."""

import json
from pathlib import Path

from hermes_observability.privacy.redaction import Redactor

redact = Redactor().redact

#: With no shape of their own: generated, chosen by a person, and in hexadecimal.
SECRETS = ("q7ZkP2mVx9LtR4wB", "Winter2031harbor", "9f2c7a1e5b8d4c3f6a0e")

SAMPLES = {
    "suffixes and abbreviations": [
        "DB_PASSWORD_READONLY=§",
        "API_TOKEN_STAGE=§",
        "STRIPE_SECRET_KEY_ACME_EU=§",
        "OPENAI_API_KEY_TEAM_B=§",
        "SECRET_KEY_BASE=§",
        "ADMIN_PW=§",
        "GITLAB_PAT=§",
        "REGISTRY_CREDS=deploy:§",
        "DB_PASSWORD ?= §",
        "db_password_reporting: §",
        '{"clientSecretSandbox": "§"}',
        "spring.datasource.password.primary=§",
        'network={\n  ssid="home"\n  psk="§"\n}',
        "PresharedKey = §",
        "wpa-psk: §",
        "bindpw = §",
    ],
    "directives and tables": [
        "requirepass §",
        "masterauth §",
        "rootpw §",
        "  auth_pass §",
        "SetEnv DB_PASSWORD §",
        "Key            Value\n---            -----\napi_key        §",
        "| DB_PASSWORD | § |",
        "db.internal:5432:shop:app:§",
    ],
    "two arguments or attributes": [
        "define('DB_PASSWORD', '§');",
        'props.setProperty("mail.password", "§");',
        'req.Header.Set("X-Api-Key", "§")',
        'headers.put("Authorization", "Basic §");',
        'subprocess.run(["tool", "--password", "§"])',
        '<add key="SmtpPassword" value="§" />',
        '<property name="hibernate.connection.password">§</property>',
        "<name>fs.s3a.secret.key</name>\n<value>§</value>",
        "<key>APIKey</key>\n<string>§</string>",
        "<ClientSecret>§</ClientSecret>",
        '<input name="api_token" type="hidden" value="§">',
        '{"ParameterKey": "DbPassword", "ParameterValue": "§"}',
        "ParameterKey=DbPassword,ParameterValue=§",
        "11|env:\n12|  - name: DB_PASSWORD\n13|    value: §\n",
        'requests.get(url, auth=("ann", "§"))',
        'smtp.login("ann@example.test", "§")',
        'new NetworkCredential("ann", "§")',
    ],
    "defaults in code": [
        'password = os.getenv("DB_PASSWORD", "§")',
        'key = os.environ.get("API_KEY") or "§"',
        "SECRET = config('JWT_SECRET', default='§')",
        "const secret = process.env.JWT_SECRET || '§';",
        'const token = process.env["API_TOKEN"] ?? "§";',
        "'password' => env('DB_PASSWORD', '§'),",
        'ENV.fetch("DB_PASSWORD") { "§" }',
        "POSTGRES_PASSWORD: ${DB_PASSWORD:-§}",
        "url: ${db.password:§}",
        'parser.add_argument("--api-key", type=str, default="§")',
        'db_password: SecretStr = Field(default="§")',
        'variable "db_password" {\n  type    = string\n  default = "§"\n}',
        "{{ db_password | default('§') }}",
    ],
    "secret stores": [
        '{"Name": "prod/db", "SecretString": "§"}',
        '{"Parameter": {"Name": "/prod/db", "Type": "SecureString", "Value": "§"}}',
        "Parameter:\n  Name: /prod/db\n  Type: SecureString\n  Value: §",
        '{"id": "https://shop.vault.azure.net/secrets/db/1", "name": "db", "tags": {}, "value": "§"}',
        '{"name": "projects/1/secrets/db/versions/2", "payload": {"data": "§"}}',
        '{"id": "credential", "type": "CONCEALED", "label": "login", "value": "§"}',
        '{"db": {"sensitive": true, "type": "string", "value": "§"}}',
        '{"lease_duration": 0, "data": {"data": {"host": "db", "shop": "§"}, "metadata": {"version": 1}}}',
        "apiVersion: v1\ndata:\n  user: YXBw\n  shop: §\nkind: Secret\nmetadata:\n  name: db",
        "1|apiVersion: v1\n2|kind: Secret\n3|metadata:\n4|  name: db\n5|stringData:\n6|  shop: §",
        '{"apiVersion": "v1", "data": {"shop": "§"}, "kind": "Secret"}',
    ],
    "commands and addresses": [
        "aws configure set aws_secret_access_key §",
        "aws ssm put-parameter --name /prod/db --value § --type SecureString",
        "aws secretsmanager create-secret --name db --secret-string §",
        "az keyvault secret set --vault-name shop --name db-password --value §",
        "az login --service-principal -u app -p § --tenant t",
        "gh secret set DEPLOY_TOKEN --body §",
        "gh secret set PROD_DB --repo shop/app --body '§'",
        "gh secret set PROD_DB -b §",
        "vault login §",
        "vault login -no-print token=§",
        "net user ann § /add",
        "rabbitmqctl add_user app §",
        "snmp-server community § RO",
        "npm config set //registry.example.test/:_authToken §",
        "set -gx API_TOKEN §",
        'dsn := "app:§@tcp(db:3306)/shop"',
        "sqlplus app/§@db",
        "curl -b 'sessionid=§' http://localhost/",
        'curl --cookie "theme=dark; sid=§" http://localhost/',
        "http -a ann:§ localhost/",
        "echo '§' | sudo -S systemctl restart app",
        "echo § | docker login -u ann --password-stdin",
        'echo "ann:§" | chpasswd',
        "gh auth login --with-token <<< §",
        "mongosh -u app -p § shop",
        "sqlcmd -S db -U sa -P '§'",
        "ldapsearch -D cn=admin -w § -b dc=shop",
        "unzip -P § backup.zip",
        "7z x -p§ backup.7z",
        "openssl pkcs12 -in a.p12 -passin pass:§",
        "keytool -list -storepass §",
        "htpasswd -cb users ann §",
        "smbclient //files/share -U ann%§",
        "wpa_passphrase home §",
        "CREATE ROLE app WITH LOGIN PASSWORD '§';",
        '$p = ConvertTo-SecureString "§" -AsPlainText -Force',
    ],
    "more of all kinds": [
        "MYSQL_ROOT_PASSWORD: §",
        "      - POSTGRES_PASSWORD=§",
        "SENTRY_AUTH_TOKEN_WEB=§",
        "REDIS_PASS_CACHE=§",
        "JWT_SIGNING_SECRET_V2=§",
        'export TF_VAR_db_password="§"',
        "smtp_pwd = '§'",
        '$db_pass = "§";',
        "$cfg['Servers'][$i]['password'] = '§';",
        "define('AUTH_SALT', '§');",
        "define( 'LOGGED_IN_KEY', '§' );",
        'conn = psycopg2.connect(host="db", user="app", password="§")',
        'mysqli_connect("localhost", "root", "§", "shop");',
        'DriverManager.getConnection(url, "app", "§");',
        'client = OpenAI(api_key=os.getenv("OPENAI_API_KEY", "§"))',
        'String pw = System.getProperty("db.password", "§");',
        "os.environ.setdefault('DJANGO_SECRET_KEY', '§')",
        'secret_key_base: <%= ENV["SECRET_KEY_BASE"] || "§" %>',
        ': "${ADMIN_TOKEN:=§}"',
        '<Resource name="jdbc/db" username="app" password="§" />',
        '<add name="Db" connectionString="Server=db;User Id=sa;Password=§;" />',
        '<env name="API_KEY" value="§"/>',
        "<server><id>nexus</id><password>§</password></server>",
        '<string name="maps_api_key">§</string>',
        "DefaultEndpointsProtocol=https;AccountName=a;AccountKey=§;",
        "Endpoint=sb://bus/;SharedAccessKeyName=Root;SharedAccessKey=§",
        "//npm.example.test/:_authToken=§",
        '{"auths": {"r.example.test": {"auth": "§"}}}',
        "client-key-data: §",
        "ansible_become_pass: §",
        'sasl.jaas.config=PlainLoginModule required username="a" password="§";',
        'proxy_set_header Authorization "Bearer §";',
        "proxy_set_header X-Api-Key §;",
        "kubectl create secret generic db --from-literal=password=§",
        "kubectl create secret docker-registry r --docker-password=§",
        "helm install db chart --set auth.rootPassword=§",
        "docker run -e MYSQL_PWD=§ mysql",
        "vault kv put secret/db password=§",
        "heroku config:set SECRET_TOKEN=§",
        "git clone https://oauth2:§@git.example.test/a.git",
        "wget --http-password § http://localhost/",
        'curl -d "username=ann&password=§" localhost',
        'curl -H "PRIVATE-TOKEN: §" localhost',
        "mosquitto_pub -u a -P § -t x",
        "nmcli dev wifi connect home password §",
        "gpg --batch --passphrase § -d a.gpg",
        "lftp -u ann,§ host",
        "ALTER USER app WITH PASSWORD '§';",
        '{"Credentials": {"SecretAccessKey": "§"}}',
        '{"keyName": "key1", "permissions": "FULL", "value": "§"}',
        '{"auth": {"client_token": "§"}}',
        '#define WIFI_PASSWORD "§"',
        'const char* password = "§";',
        '#define MQTT_PASS "§"',
        "ARG NPM_TOKEN=§",
    ],
}
#: Nothing tells it from ordinary words, such as `enable secret scanning`.
MISSED = ["enable secret §"]


def mixed_samples(name):
    """Model-written samples of all kinds, one a line, of which the rules are known to miss a few."""
    lines = (Path(__file__).parent / name).read_text(encoding="utf-8").splitlines()
    return [line.replace("\\n", "\n").replace("\\t", "\t").replace("¤", SECRETS[0]) for line in lines]


def spoilt(sample):
    return any(redact(text)[1] for text in forms(sample))


def forms(text):
    """As it is, as a tool's result, and as `read_file` lists it."""
    numbered = "\n".join(f"{number}|{line}" for number, line in enumerate(text.split("\n"), 1))
    results = [{"output": text}, *([] if text[0].isdigit() else [{"content": numbered}])]
    return [text, *(json.dumps(result, ensure_ascii=False) for result in results)]


def leaks(sample, secrets=SECRETS):
    """The texts in which some secret in that place is left, whole or in part."""
    texts = [(secret, text) for secret in secrets for text in forms(sample.replace("§", secret))]
    return [text for secret, text in texts if any(part in redact(text)[0] for part in (secret[:6], secret[-6:]))]
