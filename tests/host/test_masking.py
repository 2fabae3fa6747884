import pytest

from harness import mask_urls
from harness.masking import mask_text


@pytest.mark.parametrize(
    ("text", "password"),
    [
        ("http://me:{}@proxy:3128", "p@ss:word"),
        ("git+https://me:{}@example.com/repo.git@v1", "secret"),
        ("http://me:{}@proxy", "s3/cret"),
        ("https://{}@example.com/repo.git@v1", "token"),
        ("https://{}:x-oauth-basic@example.com/repo.git", "token"),
        ("see https://example.com/v1?alt=json&key={}#top", "AIza-x"),
        ("wss://example.com/?access_token={}&b=1", "t.o"),
        ("me:{}@proxy.example:3128", "s3cret"),
        ('set proxy="me@example.com:{}@10.0.0.1:8080" in a file', "s3/c@ret"),
    ],
)
def test_a_password_is_hidden_and_nothing_else(text, password):
    assert mask_urls(text.format(password)) == text.format("***")


@pytest.mark.parametrize(
    "text",
    [
        "github:owner/repo@main",
        "npm:package@1",
        "https://example.com/@scope/x?monkey=1&max_tokens=5#subdirectory=a",
        "git+ssh://git@example.com:22/repo.git@v1",
        "git+https://example.com:8443/repo.git@v1",
        "http://[::1]:80/a@b",
        "git+file:///C:/repo@main",
    ],
)
def test_what_only_looks_like_one_stays(text):
    assert mask_urls(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "wss://{}@example.com/",
        "HTTPS://{}@example.com/",
        "Authorization: Token {}",
        "authorization: bearer {}",
        "server --api-key {} --port 1 --no-token file",
        "AccountName=a;AccountKey={}",
        "https://hooks.slack.com/services/{}",
    ],
)
def test_a_likely_secret_in_a_text_is_hidden_and_nothing_else(text):
    assert mask_text(text.format("abcdefghijklmnopq")) == text.format("***")
