"""What the name of a column or a key says of it. Patterns are of names in snake case."""

import re

_FROM, _TO = "(src|source|orig|client)", "(dst|dest|destination|resp|server)"
_ADDRESS = "(ip|ipv_4|ip_?addr(ess)?|addr(ess)?|h)"
SOURCE = f"(id_|ipv_4_|ip_)?{_FROM}(_?{_ADDRESS})?|sa|saddr"
DESTINATION = f"(id_|ipv_4_|ip_)?{_TO}(_?{_ADDRESS})?|da|daddr"
SOURCE_PORT = f"(id_|l_4_|tcp_|udp_)?{_FROM}_?(port|pt|p)|sport"
DESTINATION_PORT = f"(id_|l_4_|tcp_|udp_)?{_TO}_?(port|pt|p)|ds?port|dp"
# Hexadecimal, though most values happen to hold digits alone.
FLAG_BYTES = "tcp_flags(_ts|_tc)?"

_IP = r"\d{1,3}(\.\d{1,3}){3}(:\d+)?|[0-9a-fA-F]*:[0-9a-fA-F:]*:[0-9a-fA-F.]*(%\w+)?"
_MAC = r"([0-9a-fA-F]{2}[:-]){5,7}[0-9a-fA-F]{2}"
ADDRESS = f"{_IP}|{_MAC}"  # of values, not names

FLOW_START = "flow_start|(flow_)?start_?time|stime|first_seen"
TIME = (
    r"(event_|local_|unix_|utc_|epoch_|elapsed_|sample_)?"
    r"(time_?stamp|date_?time|time|ts|date|epoch|elapsed|zeit|datum|fecha|hora)"
    r"(_(utc|local|unix|epoch|s|sec|seconds|ms|us|ns|min|h))?"
)
TIME_LIKE = (
    r".*(time|stamp|date|epoch).*|(.*_)?(ts|t|at|start|end|seen|created|updated)(_.*)?|column_[12]"
)

_CORE_THINGS = "device|dev|node|mote|machine|asset|equipment|station|host|turbine|vehicle"
THINGS = "sensor|unit|pump|meter|motor|engine|inverter|tag|entity|thing|client|logger|probe|server"
PLACES = "gateway|gw|site|plant|room|location|building"
_NAMING = "_?(id|name|no|nr|num|number|serial|eui|key|code|uuid|label)"
_DEVICE_NAMES = "friendly_name|serial(_number|_no)?|mac(_addr(ess)?)?|imei|topic"
STATES = frozenset({"on", "off", "open", "closed", "running", "stopped", "idle", "ok", "0", "1"})
SURE_DEVICE = f"(.*_)?({_CORE_THINGS}){_NAMING}|{_CORE_THINGS}"
LIKELY_DEVICE = f"(.*_)?({THINGS}){_NAMING}|{_DEVICE_NAMES}"
SOME_PLACE = f"({PLACES}){_NAMING}"

ID = r"(.*_)?(id|uid|uuid|guid)|(flow|row|record|session|msg|message)id"
CODED_STATE = r"(.*_)?(state|status|mode|error|event|fault|alarm|type|function|can|phase)_id"
ROW_NUMBER = (
    r"index|idx|row|no|nr|seq|sequence|unnamed_0|index_level_0|pcap_cnt|f_?cnt"
    r"|(row|line|record|sample|seq|sequence)_(no|nr|num|number|index)"
)

VERDICT = r"(is_?)?(label(s|led|ed)?|anomal(y|ous)|attack|outlier|malicious|intrusion)"
LABEL = (
    rf"{VERDICT}|.*labels?|label_.*|ground_?truth|y_true|change_?point|alerted"
    r"|(anomaly|attack|intrusion|threat)_?(cat|category|type|class|name|flag)"
)
KIND = "(fault_|failure_|traffic_)?(type|class|(sub_?)?category)"
OUTCOME = "(fault_|failure_)?class|target|outcome|classification"

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
_UNIT_IN_NAME = re.compile(r"\s*[\[(].*[\])]$")


class Named:
    def __init__(self, name: str) -> None:
        self.name = name
        parts = _UNIT_IN_NAME.sub("", name), name.rpartition(".")[2]
        self._keys = {"_".join(_WORD.findall(part)).lower() for part in parts}

    def is_named(self, pattern: str) -> bool:
        """Whether the name, or its last dotted part, matches."""
        return any(re.fullmatch(pattern, key) for key in self._keys)
