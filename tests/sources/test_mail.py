import mailbox
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aggregator.adapter import AggregatorError
from aggregator.sources.mail import Mail
from record_files import imported, letter, mbox


@pytest.fixture
def read(tmp_path):
    return lambda *messages: imported(Mail, tmp_path / "Inbox", mbox(*messages))


def text_of(record):
    return record.body.partition("\n\nFrom: ")[0]


def test_a_mailbox_in_apple_mails_folder(tmp_path):
    message = letter("Grüße", "Hi.\nFrom here on.", To="Zoë <zoe@example.org>")
    message.add_alternative("<p>Hi in HTML.</p>", subtype="html")
    message.add_attachment("attached words", filename="plan.txt")
    (tmp_path / "Sent.mbox").mkdir()
    box = mailbox.mbox(tmp_path / "Sent.mbox" / "mbox")
    box.add(message)
    box.close()
    (record,), problems = imported(Mail, tmp_path / "Sent.mbox")
    assert (record.subject, text_of(record), problems) == ("Grüße", "Hi.\nFrom here on.", [])
    assert record.body.endswith("Attached: plan.txt")
    assert record.created_at == datetime(2025, 3, 4, 8, 30, tzinfo=UTC)
    assert record.keys["author"] == ("ada@example.org", "Ada Quill")
    assert record.keys["recipient"] == ("zoe@example.org", "Zoë")


@pytest.mark.parametrize(
    ("kind", "data", "text"),
    [
        (b"text/plain; charset=nonsense", b"caf\xe9", "café"),
        (b"text/plain; charset=iso-8859-1", "café".encode(), "café"),
        (b"text/plain; charset=koi8-r", "мох".encode("koi8-r"), "мох"),
        (b"text/plain; charset=iso-2022-jp", "苔".encode("iso-2022-jp"), "苔"),
        (b"text/html", b"<style>p{}</style><p>a &amp; b</p>", "a & b"),
        (b"multipart/mixed; boundary=absent", b"words", "words"),
        (b"text/plain", b"a\n\nFrom now on\nNote: b", "a\n\nFrom now on\nNote: b"),
    ],
)
def test_bodies(read, kind, data, text):
    (record,), _ = read(b"From: a@b\nno header\nContent-Type: " + kind + b"\n\n" + data)
    assert text_of(record) == text


def test_malformed_headers_and_a_missing_date(read):
    (record,), _ = read(b'From: "<a@\nMessage-ID: <\nSubject: caf\xe9 =?x?q?y?=\nDate: ?\n\nhi')
    assert record.subject == "café y"
    assert record.created_at == datetime(2025, 3, 5, 10, tzinfo=UTC)


def test_one_bad_message_costs_only_itself(read):
    endless = b"Subject: deep\n" + b"Content-Type: message/rfc822\n\n" * 3000
    records, (problem,) = read(endless, letter("after"))
    assert ([record.subject for record in records], problem.line) == (["after"], 1)


def test_a_file_that_cannot_be_divided_says_so(tmp_path):
    with pytest.raises(AggregatorError, match="end in CR"):
        imported(Mail, tmp_path / "old", mbox(letter("A")).replace(b"\n", b"\r"))


def test_a_huge_message_keeps_its_start(read, monkeypatch):
    monkeypatch.setattr("aggregator.sources.mail.mbox.MAX_MESSAGE_BYTES", 1000)
    (huge, after), (problem,) = read(letter("huge", "word\n" * 1000), letter("after"))
    assert 500 < len(huge.body) < 1100
    assert after.subject == "after"
    assert "limit" in problem.message


def test_copies_share_an_id_and_namesakes_do_not(read):
    same = [letter("A", text, Message_ID="<1@x>") for text in ("one", "one", "two")]
    records, _ = read(*same, letter("B", Message_ID="<1@x>"), letter("C", "1"), letter("C", "2"))
    assert records[0].id == records[1].id
    assert len({record.id for record in records}) == 5


def test_a_quote_goes_only_if_its_original_is_there(read):
    reply = letter("Re: Tea", "Yes.\n\nAda wrote:\n> Tea?", In_Reply_To="<1@x>")
    (answer, question), _ = read(reply, letter("Tea", "Tea?", Message_ID="<1@x>"))
    assert text_of(answer) == "Yes.\n\nAda wrote:"
    assert answer.keys["thread"] == question.keys["thread"]
    assert "> Tea?" in read(reply)[0][0].body


def test_spam_and_deleted_mail_are_left_out(read):
    (record,), _ = read(
        letter("spam", X_Gmail_Labels="Spam,Unread"),
        letter("trash", X_Gmail_Labels="Trash"),
        letter("expunged", X_Mozilla_Status="0009"),
        letter("kept", X_Gmail_Labels='Inbox,"Tax, 2025"', X_GM_THRID="17"),
    )
    assert (record.tags, record.keys["thread"]) == (("Inbox", "Tax, 2025"), "17")


@settings(max_examples=50)
@given(st.binary(max_size=80))
def test_noise_spares_its_neighbours(tmp_path_factory, noise):
    data = mbox(letter("before"), b"Content-Type: " + noise, letter("after"))
    records, _ = imported(Mail, tmp_path_factory.getbasetemp() / "noise.mbox", data)
    assert (records[0].subject, records[-1].subject) == ("before", "after")


def test_a_header_that_is_cut_is_reported(tmp_path):
    data = mbox(letter("moss")).replace(b"Subject: ", b"Subject: " + b"x" * 20_001)
    (record,), (problem,) = imported(Mail, tmp_path / "Inbox", data)
    assert record.subject == "x" * 20_000
    assert "(subject) read only up to the limit of 20,000" in problem.message


BOOKING = "Your room at the Kingfisher Inn is held for 12 August."


@pytest.mark.parametrize(
    ("plain", "text"),
    [
        ("Please use an HTML-capable mail program to read this message.", None),
        ("Bitte anders lesen.", None),
        ("Your room", BOOKING),
        ("Your room at the Kingfisher Inn is held.", "Your room at the Kingfisher Inn is held."),
    ],
)
def test_html_is_read_behind_a_stub(read, plain, text):
    message = letter("Booking", plain)
    message.add_alternative(f"<p>{BOOKING}</p>", subtype="html")
    assert text_of(read(message)[0][0]) == (text or f"{BOOKING}\n\n{plain}")


@pytest.mark.parametrize(
    ("subtype", "body"),
    [
        ("html", '<div class="gmail_quote"><div class="gmail_attr">On Fri, Ada wrote:</div>'
         '<blockquote class="gmail_quote">Which day?</blockquote><div>Tuesday.</div></div>'),
        ("html", '<div class="yahoo_quoted"><p>Which day?</p><p>Tuesday.</p></div>'),
        ("html", '<blockquote type="cite">Which day?<br><b>Tuesday.</b></blockquote>'),
        ("plain", "-----Original Message-----\nFrom: Ada\nSent: Friday\n\nWhich day?\nTuesday."),
    ],
)  # fmt: skip
def test_answers_inside_a_quote_stay(read, subtype, body):
    reply = letter("Re: Day", In_Reply_To="<1@x>")
    reply.set_content(body, subtype=subtype)
    (answer, _), _ = read(reply, letter("Day", "Which day?", Message_ID="<1@x>"))
    assert text_of(answer) == "Tuesday."


@pytest.mark.parametrize(("delsp", "joined"), [("no", "king fisher"), ("Yes", "kingfisher")])
def test_flowed_lines_are_joined(read, delsp, joined):
    message = letter("Flow")
    body = "> king \n> fisher \nking \nfisher\n-- \nAda"
    message.set_content(body, params={"format": "flowed", "delsp": delsp})
    lines = [line.strip() for line in text_of(read(message)[0][0]).split("\n")]
    assert lines == [f"> {joined}", joined, "--", "Ada"]


def test_trash_is_left_out_in_other_languages_and_as_a_folder(read, tmp_path):
    labels = ["Papierkorb", "Geöffnet,Corbeille", "Корзина", "ゴミ箱", "迷惑メール", "Trash pickup"]
    records, _ = read(*(letter(label, X_Gmail_Labels=label) for label in labels))
    assert [record.subject for record in records] == ["Trash pickup"]
    (tmp_path / "Papelera").write_bytes(mbox(letter("gone")))
    assert imported(Mail, tmp_path)[0] == records
    assert imported(Mail, tmp_path / "Papelera")[0][0].subject == "gone"


@pytest.mark.parametrize(
    "header",
    [
        "zoe@example.org, max@example.org,",
        "zoe@example.org; max@example.org",
        "Zoe [Sales] <zoe@example.org>, max@example.org",
    ],
)
def test_an_untidy_list_of_addresses_loses_none(tmp_path, header):
    message = f"From - Tue Mar  4 09:30:00 2025\nFrom: ada@example.org\nTo: {header}\n\nHi.\n"
    (record,), _ = imported(Mail, tmp_path / "Inbox", message)
    assert {"zoe@example.org", "max@example.org"} <= set(record.keys["recipient"])
