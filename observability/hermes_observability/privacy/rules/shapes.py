"""Keys and tokens that are known by their own shape."""

from typing import NamedTuple


class Shape(NamedTuple):
    """The keys of one service.

    In the examples, `§20` is 20 letters and digits, `¤20` has no small letters, `¶20` is hexadecimal, and `…` is a row
    of x, as documentation writes a key.
    """

    kind: str
    prefixes: str
    rest: str
    catches: str
    leaves: str


_MIXED = r"(?=[a-z_-]{0,40}+[A-Z0-9])(?![a-z0-9]{1,12}[-_][a-z]{2,12}[-_][a-z]{2,12}[-_])"
_BODY = _MIXED + r"[\w-]{20,}+"
_PLAIN = _MIXED + r"[A-Za-z0-9]{20,}+"
SHAPES = (
    Shape("anthropic_key", "sk-ant-", r"[\w-]{16,}+", "sk-ant-§40", "sk-ant-…"),
    Shape("openrouter_key", "sk-or-v1-", r"[\w-]{16,}+", "sk-or-v1-§40", "sk-or-v1-…"),
    Shape("langfuse_key", "sk-lf-", r"[\w-]{16,}+", "sk-lf-§40", "sk-lf-…"),
    Shape("openai_key", "sk-proj-|sk-svcacct-|sk-admin-", r"[\w-]{16,}+", "sk-proj-§40", "sk-proj-…"),
    Shape("openai_key", "sk-", _BODY + r"|[a-z]{32,}+", "sk-§40", "sk-learn-extra-for-python3"),
    Shape(
        "stripe_key",
        "sk_live_|sk_test_|sk_prod_|rk_live_|rk_test_|rk_prod_|whsec_",
        r"[A-Za-z0-9]{16,}+",
        "sk_live_§40",
        "sk_live_…",
    ),
    Shape("elevenlabs_key", "sk_", _PLAIN, "sk_§40", "sk_…"),
    Shape("google_key", "AIza", r"[\w-]{30,}+", "AIza§40", "AIza…"),
    Shape("google_token", r"ya29\.|GOCSPX-|1//0", r"[\w-]{20}[\w.-]*+", "ya29.§40", "ya29.…"),
    Shape("aws_key", "AKIA|ASIA|ABIA|ACCA", r"[A-Z0-9]{16}(?![A-Za-z0-9])", "AKIA¤16", "AKIA…"),
    Shape("aws_key", "ABSK|bedrock-api-key-", r"[A-Za-z0-9+/=]{60,}+", "ABSK§64", "ABSK…"),
    Shape("nvidia_key", "nvapi-", r"[\w-]{20,}+", "nvapi-§40", "nvapi-…"),
    Shape("huggingface_token", "hf_", r"[A-Za-z0-9]{30,}+", "hf_§40", "hf_…"),
    Shape("github_token", "ghp_|gho_|ghu_|ghs_|ghr_", r"[A-Za-z0-9]{20,}+", "ghp_§40", "ghp_…"),
    Shape("github_token", "github_pat_", r"\w{20,}+", "github_pat_§40", "github_pat_…"),
    Shape(
        "gitlab_token",
        "glpat-|gldt-|glrt-|glptt-|glcbt-|glft-|glimt-|gloas-|glsoat-|glagent-|GR1348941",
        r"[\w-]{20,}+(?:\.\w{2}\.\w{9})?",
        "glpat-§20",
        "glpat-…",
    ),
    Shape("slack_token", "xox[abeoprs]-|xapp-", r"\d[\w-]{14,}+", "xoxb-1§30", "xoxb-1…"),
    Shape("telegram_token", r":(?<=\d{6}:)", r"A[\w-]{33,}+", "123450:A§34", "12:A§34"),
    Shape("discord_token", "M[DTjz]|N[DTjz]|O[DT]", r"[\w-]{21,26}+\.[\w-]{6}\.[\w-]{27,}+", "MT§24.§6.§30", "MT§40"),
    Shape("groq_key", "gsk_", _PLAIN, "gsk_§40", "gsk_…"),
    Shape("xai_key", "xai-", _PLAIN, "xai-§40", "xai-…"),
    Shape("perplexity_key", "pplx-", _PLAIN, "pplx-§40", "pplx-…"),
    Shape("cerebras_key", "csk-", _PLAIN, "csk-§40", "csk-…"),
    Shape("fireworks_key", "fw_", _PLAIN, "fw_§40", "fw_…"),
    Shape("replicate_token", "r8_", _PLAIN, "r8_§40", "r8_…"),
    Shape("tavily_key", "tvly-", _BODY, "tvly-§40", "tvly-…"),
    Shape("firecrawl_key", "fc-", r"[0-9a-f]{32}(?!\w)", "fc-¶32", "fc-…"),
    Shape("browserbase_key", "bb_live_", _BODY, "bb_live_§40", "bb_live_…"),
    Shape("langsmith_key", "lsv2_", r"\w{30,}+", "lsv2_§40", "lsv2_…"),
    Shape("npm_token", "npm_", r"[A-Za-z0-9]{30,}+", "npm_§40", "npm_…"),
    Shape("pypi_token", "pypi-", r"Ag[\w-]{30,}+", "pypi-Ag§40", "pypi-Ag…"),
    Shape("docker_token", "dckr_pat_", _BODY, "dckr_pat_§40", "dckr_pat_…"),
    Shape("digitalocean_token", "do[opr]_v1_", r"[0-9a-f]{40,}+", "dop_v1_¶64", "dop_v1_…"),
    Shape("grafana_token", "glsa_|glc_", _MIXED + r"[\w+/=]{30,}+", "glsa_§40", "glsa_…"),
    Shape("sendgrid_key", r"SG\.", r"[\w-]{20,24}+\.[\w-]{30,}+", "SG.§22.§43", "SG.…"),
    Shape("notion_token", "ntn_", _PLAIN, "ntn_§40", "ntn_…"),
    Shape("linear_key", "lin_api_", _PLAIN, "lin_api_§40", "lin_api_…"),
    Shape("shopify_token", "shpat_|shpss_|shpca_|shppa_", _PLAIN, "shpat_§40", "shpat_…"),
    Shape("supabase_key", "sbp_|sb_secret_", _BODY, "sbp_§40", "sbp_…"),
    Shape("matrix_token", "syt_", _BODY, "syt_§40", "syt_…"),
    Shape("vault_token", r"hv[sb]\.", _BODY, "hvs.§40", "hvs.…"),
    Shape("tailscale_key", "tskey-", _BODY, "tskey-§40", "tskey-…"),
    Shape("atlassian_token", "ATATT3", r"[\w=-]{40,}+", "ATATT3§40", "ATATT3…"),
    Shape("age_key", "AGE-SECRET-KEY-", r"[A-Z0-9]{40,}+", "AGE-SECRET-KEY-¤58", "AGE-SECRET-KEY-…"),
    Shape("onepassword_token", "ops_eyJ", r"[\w+/=-]{60,}+", "ops_eyJ§64", "ops_eyJ…"),
    Shape("alibaba_key", "LTAI", r"[A-Za-z0-9]{20}(?![\w+/])", "LTAI§20", "LTAI…"),
    Shape("artifactory_token", "AKCp|cmVmdGtu", r"[A-Za-z0-9]{56,70}+(?![\w+/])", "AKCp§60", "AKCp…"),
    Shape("databricks_token", "dapi", r"[0-9a-f]{32}(?:-\d)?(?!\w)", "dapi¶32", "dapi…"),
    Shape("doppler_token", r"dp\.pt\.|dp\.ct\.|dp\.sa\.", r"[A-Za-z0-9]{40,}+", "dp.pt.§40", "dp.pt.…"),
    Shape("fly_token", "fo1_|fm2_|fm1[ar]_", r"[\w+/=-]{40,}+", "fo1_§43", "fo1_…"),
    Shape("heroku_key", "HRKU-", _BODY, "HRKU-§40", "HRKU-…"),
    Shape("planetscale_token", "pscale_", r"(?:tkn|pw|oauth)_[\w=.-]{32,}+", "pscale_pw_§40", "pscale_pw_…"),
    Shape("postman_key", "PMAK-", r"[0-9a-f-]{50,}+", "PMAK-¶58", "PMAK-…"),
    Shape("pulumi_token", "pul-", r"[0-9a-f]{40}", "pul-¶40", "pul-…"),
    Shape("rubygems_key", "rubygems_", r"[0-9a-f]{48}", "rubygems_¶48", "rubygems_…"),
    Shape("brevo_key", "xkeysib-", _BODY, "xkeysib-§40", "xkeysib-…"),
    Shape("sentry_token", "sntry[su]_", r"[\w+/=]{60,}+", "sntrys_§64", "sntrys_…"),
    Shape("square_token", "sq0atp-|sq0csp-", _BODY, "sq0atp-§40", "sq0atp-…"),
    Shape("twilio_key", "SK", r"[0-9a-f]{32}(?!\w)", "SK¶32", "SK¶40"),
    # A PEM file in base64, as Kubernetes keeps it. Certificates begin alike, and are not secret.
    Shape(
        "private_key",
        "LS0tLS1CRUdJTiB",
        r"(?:SU0EgUFJJ|QUklW|FQyBQUklW|PUEVOU1NI|FTkNSWVBU)[A-Za-z0-9+/=]{20,}+",
        "LS0tLS1CRUdJTiBQUklW§40",
        "LS0tLS1CRUdJTiBDRVJU§40",
    ),
    Shape(
        "jwt",
        "eyJ",
        r"(?<![_-]eyJ)[\w-]{10,8000}+\.[\w-]{2,}+\.[\w-]*+(?:\.[\w-]++\.[\w-]{16,}+)?",
        "eyJ§17.§40.§43",
        "eyJ§40",
    ),
)
