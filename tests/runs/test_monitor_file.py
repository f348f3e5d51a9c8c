import pytest

from canter.common.errors import CanterError
from canter.runs.monitor_file import read_monitor, read_monitor_start

WRITTEN = '#{"t_start": 12.5, "env_id": "Aim-v0"}\nr,l,t\n-1234.5,1000,0.25\n3.0,20,1.125\n'
SAVED_AGAIN = {
    "semicolons": WRITTEN.replace(",", ";"),
    "tabs": WRITTEN.replace(",", "\t").replace("\n", "\r\n"),
    "decimal commas": '"#{""t_start"": 12.5";"""env_id"": ""Aim-v0""}";\nr;l;t\n-1.234,5;1.000;0,25\n;;\n3;20;1,125',
    "quoted": 'sep=,\n#{"t_start": 12.5}\n"t","r","l"\n"1.125","3","20"\n"0.25","-1,234.5","1,000"\n',
    "half a line more": WRITTEN + "7.0,10,2",
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", [WRITTEN, *SAVED_AGAIN.values()], ids=["as written", *SAVED_AGAIN])
def test_a_file_that_was_saved_again_reads_the_same(text, encoding, tmp_path):
    (path := tmp_path / "0.monitor.csv").write_bytes(text.encode(encoding))
    assert read_monitor(path) == [(1000, -1234.5, 0.25), (1020, 3.0, 1.125)]
    assert read_monitor_start(path) == 12.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("r;l;t\n1,500;10;2\n", "line 2: the comma in 1,500 may mark decimals or thousands"),
        ("r,l,t\n1.5,10,2.5\nhigh,10,3.5\n", "line 3: 'high' is not a number"),
        ("r,l,t\n1.5,10.5,2.5\n", "line 2: the length 10.5 is not a whole number"),
        ("r,l,t\n1.5,,2.5\n", "line 2: an episode needs its r, l and t"),
        ("reward,length,time\n1.5,10,2.5\n", "no line names the columns r, l and t"),
    ],
)
def test_a_message_names_the_cause(text, message, tmp_path):
    (path := tmp_path / "0.monitor.csv").write_text(text)
    with pytest.raises(CanterError, match=message):
        read_monitor(path)
