import random
import re

import pytest

from tests.support import put
from transforms.errors import Unusable
from transforms.formats.word_vectors import read_words
from transforms.kinds.webpages.words import leading_text, token_ids, tokenize


@pytest.mark.parametrize(
    ("html", "tokens"),
    [
        ("Plain, TEXT\0", "plain , text"),
        ("<title>One</title><p>two</p><P>three<br>four<li>five<table><td>6<td>7", "one two three four five 6 7"),
        ("<b>W</b>or<!-- no -->d <span>a</span>b", "word ab"),
        ("<a href=/>Home</a><a href='a>b'>About</a>", "home about"),
        ("<script>if (a<b) x('<p>')</script><style>p {}</style><noscript><p>no</noscript>yes", "yes"),
        ("caf&eacute;&nbsp;&amp; &lt;b&gt; 1 < 2", "café & < b > 1 < 2"),
        ("Cafe\u0301 hy&shy;phen", "café hyphen"),
        ("हिन्दी भाषा", "हिन्दी भाषा"),
        ("<p>lone \ud800 half", "lone half"),
        ("<html></html>", ""),
    ],
)
def test_markup_is_removed(html, tokens):
    assert tokenize(leading_text(html, 100), 100) == tokens.split()


@pytest.mark.parametrize("words", [1, 7, 300, 5000])
@pytest.mark.parametrize("form", ["<div class='{0}'><i>w</i>{0}</div>", "w{0} "])
def test_the_start_of_a_long_page_is_that_of_the_whole(words, form):
    head = f"<script>{'a<b;' * 5000}</script>" if "<" in form else ""
    html = head + "".join(form.format(n) for n in range(2000))
    assert leading_text(html, words).split()[:words] == [f"w{n}" for n in range(min(words, 2000))]


def test_endless_nesting_is_refused_but_many_tags_are_not():
    with pytest.raises(Unusable, match="tags open"):
        leading_text("<div>" * 100_000, 256)
    assert leading_text("<div></div><br><path/>" * 20_000 + "end", 256) == "end"


def test_ids_equal_those_of_a_plain_tokeniser(tmp_path):
    known = ["a", "b", "ab", "é", ".", "1", "a_b"]
    words = read_words(str(put(tmp_path / "v.txt", "".join(f"{word} 1\n" for word in known))), str(tmp_path))
    rng = random.Random(0)
    texts = ["".join(rng.choices("aAbÉ1_.-   \n\t\u00a0\u2003\x1c", k=rng.randrange(40))) for _ in range(500)]
    ids, counts = token_ids(texts, words, 12)
    for text, row, count in zip(texts, ids.tolist(), counts, strict=True):
        tokens = re.findall(r"\w+|[^\w\s]", text.lower())[:12]
        assert row == [known.index(token) if token in known else 7 for token in tokens] + [7] * (12 - len(tokens))
        assert count == len(tokens)
