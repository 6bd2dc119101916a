"""Which evidence commands are left to a person. They are only read here, and never run."""

import pytest

from sequantd.agents.guard.needs_person import why_a_person_is_needed

VARIABLES = {"HOME": "/home/a", "PIP_INDEX_URL": "https://index.example.com", "API": "https://api.example.com"}
REASONS = {
    "env_file": [
        "node --env-file=settings app.js",
        "docker run --env-file settings app",
        "source .env && pytest",
        "dotenv -e web/.env.production -- npm test",
        "app < .env",
        "ENV_FILE=.env.local app",
        """python -c "load('.env')" """,
    ],
    "production_cli": [
        "aws s3 ls",
        "STAGE=prod ./node_modules/.bin/wrangler deploy",
        "npx -y vercel@latest ls",
        "npx netlify-cli status",
        "pnpm supabase status",
        "pnpm --filter web vercel ls",
        "yarn run vercel",
        "bun x wrangler tail",
        "uv run az login",
        "pytest && fly status | grep up",
        "bash -c 'heroku ps'",
        'test -n "$(gcloud info)"',
    ],
    "live_url": [
        "curl -f https://example.com/health",
        "curl $API/health",
        "DATABASE_URL=postgres://a:b@db.example.com/app pytest",
        "curl http://localhost.example.com",
        "curl http://localhost@example.com",
        "curl 'http://example.com?user=a@localhost'",
        "curl http://localhost https://example.com",
        "curl https://example.com | grep ok",
    ],
    None: [
        "pytest tests/aws -k vercel",
        "pnpm test aws",
        "grep -q KEY .env.example",
        "grep -r process.env src",
        ".venv/bin/python app.py",
        "grep -q https://example.com README.md",
        "git grep https://example.com",
        "curl http://localhost:$PORT/ http://127.0.0.1:80 'http://[::1]/' http://app.localhost",
        """python -c "get('http://localhost')" """,
        "DATABASE_URL=sqlite:///a.db pytest",
        "",
    ],
}


@pytest.mark.parametrize(("command", "reason"), [(each, reason) for reason, row in REASONS.items() for each in row])
def test_why_a_person_is_needed(command, reason):
    assert why_a_person_is_needed(command, VARIABLES) == reason
