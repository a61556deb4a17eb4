"""Logs as other programs write them and people save them."""

import datetime
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from toys import Anything, bits

import upslope
from upslope import UsageError
from upslope.imitation import logs

SEEN, SHARE = spaces.Box(-9, 9, (2,)), spaces.Box(0, 1, (1,))
LENGTHS = [4, 6, 3, 5, 4, 7, 2, 5, 4, 6, 3, 5]
EPISODE, STEP = np.repeat(np.arange(12), LENGTHS), np.concatenate([np.arange(length) for length in LENGTHS])
FIRST, LAST = STEP == 0, np.append(STEP[1:] == 0, True)
OBS = np.random.default_rng(0).integers(-80, 80, (len(STEP), 2)) / 16
ACTION = np.random.default_rng(1).integers(0, 17, len(STEP)) / 16
TIMES = [datetime.datetime(2025, 12, 31, 3) + datetime.timedelta(hours=hour) for hour in range(len(STEP))]
ROWS = np.arange(len(STEP))
ORDERS = {
    "in order": ROWS,
    "newest first": ROWS[::-1],
    "interleaved": np.lexsort((EPISODE, STEP)),
    "interleaved, newest first": np.lexsort((EPISODE, STEP))[::-1],
    "last episode first": np.lexsort((STEP, -EPISODE)),
    "shuffled": np.random.default_rng(2).permutation(ROWS),
}


def lines(order=ROWS, action=ACTION, **more):
    table = more | {"obs0": OBS[:, 0], "obs1": OBS[:, 1], "action": action}
    return [",".join(table)] + [",".join(str(values[row]) for values in table.values()) for row in order]


def read(rows, **options):
    Path("log.csv").write_text("\n".join(rows) + "\n", encoding="utf-8")
    return logs.read(Path("log.csv"), SEEN, SHARE, **options)


def archive(**arrays):
    np.savez("log.npz", **arrays)
    return logs.read(Path("log.npz"), SEEN, SHARE)


def check(found, starts=FIRST):
    assert found.obs.tolist() == OBS.tolist()
    assert found.controls.ravel().tolist() == ACTION.tolist()
    assert found.starts.tolist() == starts.tolist()


MARKS = dict.fromkeys(["episode_starts", "is_first", "New episode", "reset"], FIRST)
MARKS |= dict.fromkeys(["terminations", "truncations", "terminal", "is_terminal", "timeouts", "next.done"], LAST)
MARKS |= dict.fromkeys(["TimeLimit.truncated", "episode_end", "isLast", "dones"], LAST)
MARKS |= dict.fromkeys(["episode_index", "eps_id", "Trajectory", "Episode No."], EPISODE)
MARKS |= {"step": STEP, "t": STEP / 4, "timestep": STEP + 1}


@pytest.mark.parametrize("name", MARKS)
def test_each_way_to_mark_episodes(name):
    check(read(lines(**{name: MARKS[name]})))
    check(archive(obs=OBS, actions=ACTION, **{name: MARKS[name]}))


@pytest.mark.parametrize(
    ("order", "marks"),
    [
        *((order, {"episode": EPISODE, "step": STEP}) for order in ORDERS),
        ("interleaved", {"episode": EPISODE}),
        ("interleaved", {"episode": [f"run-{11 - number}" for number in EPISODE]}),
        ("interleaved", {"env_id": EPISODE, "done": LAST}),
        ("interleaved, newest first", {"episode": EPISODE, "time": TIMES}),
        ("newest first", {"episode": EPISODE}),
        ("newest first", {"episode": EPISODE, "done": LAST}),
        ("newest first", {"step": STEP}),
        ("newest first", {"Time (s)": ROWS / 10, "done": LAST}),
        *(
            (order, {"Timestamp": [time.strftime(form) for time in TIMES], "done": LAST})
            for order in ("in order", "newest first")
            for form in ("%Y-%m-%dT%H:%M", "%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M %p")
        ),
        ("last episode first", {"episode": EPISODE, "done": LAST}),
        ("in order", {"episode": np.where(FIRST, EPISODE, "")}),  # merged cells
        (
            "in order",
            {"done": LAST, "eps": 0.99 ** (ROWS + 1), "step": [f"{990 + row:,}".replace(",", ".") for row in ROWS]},
        ),
        ("in order", {"done": np.where(LAST, "1", "")}),
        ("in order", {"episode": EPISODE, "done": FIRST}),  # as CleanRL stores it
        ("in order", {"done": LAST, "timeout": ROWS * 0 + 30, "terminal": ["T2"] * len(ROWS)}),
        ("in order", {"episode": EPISODE, "T": 90 - np.sqrt(ROWS), "step": STEP // 3}),  # a temperature; a stage
    ],
)
def test_rows_are_put_in_the_order_they_were_taken(order, marks):
    check(read(lines(ORDERS[order], **marks)))


def test_two_sessions_that_number_their_episodes_alike():
    found = read(lines(episode=EPISODE % 6, step=STEP))
    episodes = [part.tolist() for part in np.split(found.obs, np.flatnonzero(found.starts)[1:])]
    assert sorted(episodes) == sorted(OBS[number == EPISODE].tolist() for number in range(12))


def test_an_order_that_cannot_be_told_is_refused():
    with pytest.raises(UsageError, match=r"row 31, column 'episode': '0' came before"):
        read(lines(episode=EPISODE % 6))
    with pytest.raises(UsageError, match=r"row 2, column 'done'.*newest first"):
        read(lines(ROWS[::-1], done=LAST))


@pytest.mark.parametrize("closing", ["ok", 'a 5" pipe', 'fixed"'])
def test_a_stray_quote_is_refused_by_row(closing):
    notes = ["ok"] * len(ROWS)
    notes[9], notes[30] = '"valve stuck', closing
    for rows in (lines(note=notes), [f"{row},{note}" for row, note in zip(lines(), ["note", *notes], strict=True)]):
        with pytest.raises(UsageError, match="row 11: a stray quote"):
            read(rows)


def test_notes_are_only_notes():
    notes = [""] * len(ROWS)
    notes[3], notes[9], notes[20], notes[-1] = '"two\nlines, 3"', 'a 5" pipe', "max", "total failure"
    check(read(['"An open quote in the title', *lines(note=notes, step=STEP)]))
    check(read(lines(mode=["average", "max"] * (len(ROWS) // 2), step=STEP)))


SUMS = f"{OBS[:, 0].sum()},{OBS[:, 1].sum()},{ACTION.sum()}"


@pytest.mark.parametrize(
    "footer",
    [["Total,1,1,1"], ["", "Grand Total:,,,9"], ["Mean,0,0,0.5", "Max,5,5,1"], [f",{SUMS}"], [f"Итого,{SUMS}"]],
)
@pytest.mark.parametrize("first", [{"episode": EPISODE}, {"note": ["ok"] * len(ROWS), "step": STEP}])
def test_totals_are_no_steps(footer, first):
    footer = [row.replace(",", "," * len(first), 1) for row in footer]
    check(read(lines(**first) + footer))


def test_subtotals_are_no_steps():
    rows = lines(episode=EPISODE)
    check(read([rows[0], "Total,1,1,1", *rows[1:5], "0 Total,1,1,1", *rows[5:]]))


@pytest.mark.parametrize(
    ("action", "said"),
    [
        (100 * ACTION, r"row 2, column 'action'.*0 to 1.*percent.*--skip-check log-bounds"),
        (np.where(ROWS == 7, 100, 0), "row 9, column 'action'"),
        (np.where(ROWS == 7, -999, ACTION), "row 9, column 'action'"),
        (2 * ACTION - 1, "other units"),
        ([f"{share:.0%}" for share in ACTION], "row 2, column 'action'.*a share or a percentage"),
    ],
)
def test_actions_in_other_units_are_refused_by_row(action, said):
    with pytest.raises(UsageError, match=said):
        read(lines(action=action))


def test_observations_in_other_units_are_refused():
    with pytest.raises(UsageError, match=r"column 'obs.0'.*other units"):
        archive(obs=100 * OBS, actions=ACTION)


def test_actions_from_before_their_clipping_are_clipped():
    assert read(lines(action=np.where(ACTION == 1, 1.3, ACTION))).controls.ravel().tolist() == ACTION.tolist()
    assert read(lines(action=100 * ACTION), skip_check=["log-bounds"]).controls.max() == 1


def padded(values, fill, extra=0):
    result = np.full((12, 7 + extra, *values.shape[1:]), fill, float)
    result[EPISODE, STEP] = values
    return result


@pytest.mark.parametrize(
    "arrays",
    [
        {"obs": padded(OBS, np.nan), "actions": padded(ACTION, np.nan)},
        {"obs": padded(OBS, 0), "actions": padded(ACTION[:, None], 0), "lengths": LENGTHS},
        {"obs": padded(OBS, 0, extra=1), "actions": padded(ACTION, 0), "mask": padded(ROWS >= 0, 0)},
        {"obs": padded(OBS, 0), "actions": padded(ACTION, 0), "dones": padded(LAST, 0)},
        {"obs": padded(OBS, 0), "actions": padded(ACTION, 0), "dones": padded(LAST, 1)},
        {"obs": OBS, "actions": ACTION, "episode_lengths": LENGTHS},
        {"obs": OBS, "actions": ACTION, "episode_starts": np.flatnonzero(FIRST)},
        {"obs": OBS, "actions": ACTION, "episode_ends": np.cumsum(LENGTHS)},
        {"obs": OBS[:, None], "actions": ACTION[:, None], "dones": LAST, "infos": [{}] * len(ROWS), "about": {}},
    ],
)
def test_archives(arrays):
    check(archive(**arrays))


def test_an_archive_of_episodes_by_steps():
    check(archive(obs=OBS.reshape(9, 6, 2), actions=ACTION.reshape(9, 6, 1)), ROWS % 6 == 0)
    with pytest.raises(UsageError, match=r"\(steps, environments\), swap"):
        archive(obs=OBS.reshape(18, 3, 2), actions=ACTION.reshape(18, 3), dones=LAST.reshape(18, 3))
    with pytest.raises(UsageError, match=r"obs has the shape \(9, 4, 3\)"):
        archive(obs=OBS.reshape(9, 4, 3), actions=ACTION.reshape(9, 6))


def test_a_wide_recording_of_our_own():
    wide, seen = spaces.Box(-1, 1, (10_000,)), []
    upslope.evaluate(lambda obs: seen.append(obs) or [0.5], lambda: Anything(wide, SHARE), 1, record="log.csv")
    assert np.array_equal(logs.read(Path("log.csv"), wide, SHARE).obs, seen)


def test_empty_columns_take_no_memory():
    tracemalloc.start()
    found = read(["obs0,obs1,action" + "," * 16_381] + ["0,0,1"] * 1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(found.obs) == 1000
    assert peak < 20e6  # a cell for each would take 131 MB


def test_updates_without_end_are_refused():
    with pytest.raises(UsageError, match=r"updates.*at most"):
        upslope.imitate(lambda obs: [0.5], lambda: Anything(SEEN, SHARE), updates=1e12)


CLEAN = "\n".join(lines(episode=EPISODE, **{"outside (°C)": ROWS})).replace("obs0", "obs0 (m³)") + "\n"
GERMAN = re.sub(r"(\d)\.(\d)", r"\1,\2", CLEAN.replace(",", ";"))


def policy_from(data):
    Path("log.csv").write_bytes(data)
    options = {"frame_stack": 2, "updates": 5, "eval_episodes": 0, "progress": False}
    return bits(upslope.imitate("log.csv", lambda: Anything(SEEN, SHARE), **options))


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        GERMAN,
        GERMAN.replace(";", "\t"),
        re.sub(r"([^;\n]+)", r'"\1"', GERMAN).replace(";", ","),
        CLEAN.replace(",", " | "),
        CLEAN.upper(),
        "Chaudière 3, März\n\n,,,\n" + CLEAN,
        CLEAN.replace("\n", "\n\n,,,,\n"),
    ],
    ids=["CRLF", "CR", "semicolons", "tabs", "quoted", "bars", "capitals", "titles", "blank rows"],
)
def test_a_log_saved_in_a_usual_way_gives_the_same_policy(text, encoding):
    assert policy_from(text.encode(encoding)) == policy_from(CLEAN.encode())


@pytest.mark.parametrize("data", [CLEAN.encode("utf-16-le"), b"PK\x03\x04\x14\x00\x81\x8d"])
def test_what_is_no_text_is_named(data):
    with pytest.raises(UsageError, match="save it as UTF-8"):
        policy_from(data)


LABELS = ["run", "run_id", "Trial", "game", "session", "episode_count", "Game #", "n_episode", "match_no"]
FLAGS = dict.fromkeys(["finished", "end", "last", "game_over", "GameOver", "is_finished"], LAST)
FLAGS |= dict.fromkeys(["not_done", "not_dones", "nonterminal", "continue"], ~LAST)


@pytest.mark.parametrize(("name", "values"), [*((name, EPISODE) for name in LABELS), *FLAGS.items(), ("start", FIRST)])
def test_other_names_for_episodes_are_read_and_reported(name, values, caplog):
    caplog.set_level("INFO", "upslope")
    check(read(lines(**{name: values})))
    assert f"54 steps: 12 episodes by column {name!r}" in caplog.text
    check(archive(obs=OBS, actions=ACTION, **{name: values}))


def test_a_log_with_no_marks_says_so(caplog):
    caplog.set_level("INFO", "upslope")
    check(read(lines(day=EPISODE, reward=LAST * 1)), ROWS == 0)
    assert "1 episode, since no column" in caplog.text


def test_padding_after_an_inverted_flag():
    check(archive(obs=padded(OBS, 0), actions=padded(ACTION, 0), not_done=padded(~LAST, 0)))


NAMES = [f"{'kqbzmxadyfwc'[number]}-run" for number in EPISODE]


@pytest.mark.parametrize(
    ("order", "marks"),
    [
        ("in order", {"session": EPISODE // 4, "trial": EPISODE % 4}),
        ("in order", {"session": EPISODE // 4, "episode": EPISODE % 4}),
        ("in order", {"session": EPISODE // 4, "done": LAST}),
        ("in order", {"episode": EPISODE, "run": ROWS // 2 % 2, "last": ROWS // 3 % 2, "round": STEP // 2}),
        ("in order", {"game": EPISODE, "round": STEP, "end": ROWS + 100}),
        ("in order", {"time": STEP / 10}),
        ("in order", {"done": LAST, "time left": [f"00:{59 - row:02}:00" for row in ROWS]}),
        (
            "in order",
            {"done": LAST, "date": [TIMES[0] + datetime.timedelta(int(n)) for n in 7 * (EPISODE * 5 % 12) + STEP]},
        ),
        ("interleaved", {"run": EPISODE, "step": STEP}),
        ("newest first", {"trial": EPISODE}),
        ("newest first", {"run": NAMES, "step": STEP}),
        ("newest first", {"episode": NAMES, "logged": TIMES}),
        ("newest first", {"done": LAST, "x": 1_700_000_000_000 + 250 * ROWS}),
        ("shuffled", {"done": LAST, "logged": TIMES}),
        ("newest first", {"done": LAST, "time": [f"{row // 24} days {row % 24:02}:00" for row in ROWS]}),
    ],
)
def test_names_are_weighed_against_content(order, marks):
    check(read(lines(ORDERS[order], **marks)))


@pytest.mark.parametrize(
    ("name", "values", "said"),
    [
        ("run", ROWS // 5 % 2, "call it episode"),
        ("Durchlauf", EPISODE, "call it episode"),
        ("Schritt", STEP, "call it step"),
        ("fertig", LAST, "call it done"),
        ("alive", ~LAST, "call it not_done"),
        ("finished", EPISODE % 2, "call it done"),
        ("id", 100 - ROWS, "newest first"),
    ],
)
def test_a_column_that_may_be_a_mark_is_refused(name, values, said):
    with pytest.raises(UsageError, match=f"column '{name}'.*{said}.*--skip-check log-episodes"):
        read(lines(**{name: values}))
    check(read(lines(**{name: values}), skip_check=["log-episodes"]), ROWS == 0)


@pytest.mark.parametrize("order", ["in order", "newest first", "as text"])
@pytest.mark.parametrize("days", [1, 7, 30, 364])
@pytest.mark.parametrize(
    "form",
    [
        "%d.%m.%Y",
        "%d.%m.%y %H:%M",
        "%m/%d/%Y",
        "%d/%m/%Y %I:%M %p",
        "%d-%b-%Y",
        "%a %B %d %Y",
        "%a %b %d %H:%M:%S %Y",
        "%Y-%m-%dT%H:%MZ",
        "%d.%m.%Y %H:%M CET",
        "%Y%m%d",
    ],
)
def test_dates_under_any_name(form, days, order):
    dates = [(datetime.datetime(2019, 11, 20) + datetime.timedelta(days * int(row))).strftime(form) for row in ROWS]
    check(read(lines(ORDERS.get(order, np.argsort(dates)), when=dates, done=LAST)))


def test_a_date_and_a_time_in_two_columns():
    marks = {name: [time.strftime(form) for time in TIMES] for name, form in {"um": "%H:%M", "am": "%d.%m.%Y"}.items()}
    for order in (ROWS, ROWS[::-1]):
        check(read(lines(order, **marks, done=LAST)))


MEANS = f"{OBS[:, 0].mean():.3f},{OBS[:, 1].mean():.3f},{ACTION.mean():.3f}"


@pytest.mark.parametrize("label", ["Overall", "Average", "Average of all runs", "All", "Среднее", ""])
@pytest.mark.parametrize("first", [{"episode": EPISODE}, {"run": NAMES}, {"note": [""] * len(ROWS), "done": LAST}])
def test_means_are_no_steps(label, first):
    header, *rows = lines(**first)
    means = f"{label}{',' * len(first)}{MEANS}"
    for table in ([*rows, means], [means, *rows], [*rows, means, "Printed by the plant"]):
        check(read([header, *table]))


def test_means_of_each_episode_are_no_steps():
    header, *rows = lines(episode=EPISODE, step=STEP)
    check(read([header, *rows[:4], "0,Average,1,1,0.5", *rows[4:]]))


def test_a_steady_last_step_is_no_mean():
    assert len(read(["obs0,obs1,action", *["1,-1,0", "-1,1,1"] * 10, "0.0,0.0,0.5"]).obs) == 21
    assert len(read(["obs0,obs1,action,wind", *["1,-1,0,3", "-1,1,1,3"] * 10, "0,0,1,"]).obs) == 21


@pytest.mark.parametrize(
    "footer", ["Exported on 2025-01-02", "(54 rows)", "54 rows", "a, b, c, d, e, and so on", "---"]
)
@pytest.mark.parametrize("first", [{"episode": EPISODE}, {}])
def test_a_footer_is_left_out_and_named(footer, first, caplog):
    caplog.set_level("INFO", "upslope")
    check(read([*lines(**first), "", footer]), FIRST if first else ROWS == 0)
    assert "the footer in log.csv: row 57" in caplog.text


@pytest.mark.parametrize("last", ["Rows:,54", "Медиана,1,1,1", "11,0.5"])
def test_a_last_row_that_is_unlike_the_steps_is_refused(last):
    with pytest.raises(UsageError, match=r"row 56.*footer, a summary or a line that was cut short"):
        read([*lines(episode=EPISODE), last])


def large(text):
    Path("log.csv").write_text(text, encoding="utf-8")
    return logs.read(Path("log.csv"), spaces.Box(-1e7, 1e7, (1,)), SHARE).obs.ravel().tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("obs;action\n1.234,5;1\n987;0\n-1.234.567;0", [1234.5, 987, -1234567]),
        ("obs;action\n1.234;0,5\n987;0", [1234, 987]),
        ("obs;action;reward\n1.234;1;0,25\n987;0;1", [1234, 987]),
        ("obs\taction\treward\n1.234\t1\t0,25\n2.000\t0\t1", [1234, 2000]),
        ("obs;action\n1\xa0234,5;1\n2,25;0", [1234.5, 2.25]),
        ("obs;action\n1'234.5;1\n2.25;0", [1234.5, 2.25]),
        ('obs,action\n"1,234.5",1\n"2,000",0', [1234.5, 2000]),
        ("obs;action\n1.125;0.5\n987;0", [1.125, 987]),
        ("obs,action\n1.125,1\n987,0", [1.125, 987]),
    ],
)
def test_separators_of_thousands(text, expected):
    assert large(text) == expected


@pytest.mark.parametrize("delimiter", ";\t")
def test_a_point_that_could_be_either_is_refused(delimiter):
    with pytest.raises(UsageError, match=r"row 2, column 'obs': '1.234' could hold a decimal point or a thousands"):
        large("obs;action\n1.234;1\n987;0".replace(";", delimiter))


@pytest.mark.parametrize("name", ["log.xlsx", "log.XLS", "log.ods", "log.csv"])
def test_a_workbook_is_named(name):
    Path(name).write_bytes(b"PK\x03\x04\x14\x00")
    with pytest.raises(UsageError, match=r"workbook.*CSV"):
        upslope.imitate(name, lambda: Anything(SEEN, SHARE))
