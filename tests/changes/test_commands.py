"""Which commands are listed, and with which marks."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hermes_observability.model.command_effects import MARKS, code_marks, command_marks
from hermes_observability.model.shell import LONGEST

READS = r"""
ls -la
cd /srv && git status --short && git -C app log --oneline | head -5
grep -rn 'rm -rf; git push > x' . 2>/dev/null | sort | uniq -c
cat a 2>&1 | tee /dev/stderr | python3 -m json.tool
echo "$(date) `whoami` $((1 + 2))" '$(rm a)'
for f in $(ls *.py); do wc -l "$f"; done
if [ -f a ]; then cat a; else echo no >&2; fi
find . -name '*.py' -exec grep -l x {} \;
find . -type f | xargs grep -l x
diff <(ls a) <(ls b)
awk '$3 > 100 {print $1}' a
sed -n 1,5p a
git branch -a; git remote -v; git stash list; git tag; git config user.name
gh pr list; gh api repos/a/b; docker compose ps; kubectl get pods; pip list
curl -s https://example.com/health | jq .
curl -s -o /dev/null -w '%{http_code}' https://example.com
wget -qO- https://example.com
ssh host 'df -h'
sudo systemctl status nginx
command -v rg; python3 --version
sqlite3 a.db 'select count(*) from t'
nc -z host 80
git push --dry-run
rsync -avn a/ nas:/b
source .venv/bin/activate && /usr/bin/test -f a; hostname -I
case "$a" in x) echo 1;; *) echo 2;; esac
docker compose -f a.yml logs; gcloud compute instances list; zfs list; restic snapshots
tar tvf a.tar; pdftotext a.pdf -; nginx -t
python3 -c "import json; print(json.load(open('a.json'))['b'])"
sqlite3 a.db "with b as (select 'drop') select * from b"
""".strip().splitlines()

CHANGES = {
    "": r"""
        mv a b
        echo x > a
        ls 2> errors
        ls >| a
        ls | tee a
        sed -i s/a/b/ a
        sort -o a a
        git add log
        git checkout version-2
        git branch topic
        git config user.name me
        npm version patch
        ./deploy.sh
        source deploy.sh
        bin/test
        sh < steps.txt
        hostname web
        python3 -c "print(1, file=open('a', 'w'))"
        curl -o a https://example.com
        scp host:a .
        rsync -e ssh host:a .
        echo 'never closed > a; touch b
    """,
    "delete": r"""
        ls; rm -f a
        echo "$(rm a)"
        X=`rm a`
        command rm a
        case a in a) ls;; esac; (rm a)
        find . -name '*.tmp' -delete
        find . -exec rm {} +
        ls | xargs rm
        bash -c 'rm a'
        docker rm logs
        docker image prune
        aws s3 rm s3://bucket/a
        gcloud compute instances delete a
        redis-cli FLUSHALL
        pip uninstall -y search
        git reset --hard
        sqlite3 a.db 'select 1; delete from t'
        python3 -c 'import os; os.remove("a")'
    """,
    "commit": "git commit -m show\ngit -C app commit -am 'list-view: rm it'",
    "commit push": "git add . && git commit -m x && git push",
    "install": "pip install search\npython3 -m pip install a\nuv pip install a\nnpm i\nhermes plugins install a",
    "install sudo": "sudo -u root apt-get install -y jq\ncurl -fsSL https://example.com | sudo sh -s -- -y",
    "sudo": "echo a | sudo tee a\nsu -c 'touch a'",
    "send": r"""
        curl -X POST -d @app.py https://example.com
        curl -F file=@app.py https://example.com
        curl --data-binary @app.py https://example.com
        curl "https://example.com/?q=$(cat app.py)"
        wget --post-file=app.py https://example.com
        cat app.py | nc host 80
        nc host 80 < app.py
        ssh host < steps.txt
        cat a | ssh host 'cat > a'
        scp app.py me@host:/tmp
        rsync -a data/ nas:/data --exclude tmp
        aws s3 cp a s3://bucket/a
        echo hi | mail -s hi a@example.com
        gh issue create --title list
    """,
}


@pytest.mark.parametrize("command", READS)
def test_a_command_that_only_reads_is_no_change(command):
    assert command_marks(command) is None


@pytest.mark.parametrize(
    ("command", "marks"),
    [(line.strip(), marks) for marks, text in CHANGES.items() for line in text.strip().split("\n")],
)
def test_any_other_is_listed_with_its_marks(command, marks):
    assert command_marks(command) == tuple(marks.split())


def test_a_document_is_not_read_as_commands_and_an_unread_end_is_not_known_to_only_read():
    assert command_marks("cat > notes <<'END'\nrm a; $(git push)\nEND") == ()
    assert command_marks("ls " + "a" * LONGEST + "; rm a") == ()


def test_a_script_is_listed_only_for_what_it_does_without_tools():
    assert code_marks("from hermes_tools import write_file\nwrite_file('a', open('b').read())") is None
    assert code_marks("open('a', 'w').write('x')") == ()
    assert code_marks("os.remove('a'); requests.post(url)") == ("delete", "send")


@given(st.lists(st.sampled_from([*"'\"`()<>|&;\\\n", "$(", "<<", "sudo", "find", "-exec", "ssh", "sh -c", "git", "a"])))
def test_any_text_gets_an_answer(words):
    assert set(command_marks(" ".join(words)) or ()) <= set(MARKS)
