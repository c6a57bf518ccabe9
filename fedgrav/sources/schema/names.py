"""What the name of a column or a key hints at. Patterns are of names in snake case."""

import re
from functools import lru_cache

_FROM, _TO = "(src|source|orig|client)", "(dst|dest|destination|resp|server)"
_ADDRESS = "(ip|ipv_4|ip_?addr(ess)?|addr(ess)?|h)"
SOURCE = f"(id_|ipv_4_|ip_)?{_FROM}(_?{_ADDRESS})?|sa|saddr"
DESTINATION = f"(id_|ipv_4_|ip_)?{_TO}(_?{_ADDRESS})?|da|daddr"
SOURCE_PORT = f"(id_|l_4_|tcp_|udp_)?{_FROM}_?(port|pt|p)|sport"
FLOW_SOURCE_PORT = f"{SOURCE_PORT}|sp"  # which elsewhere is a setpoint
DESTINATION_PORT = f"(id_|l_4_|tcp_|udp_)?{_TO}_?(port|pt|p)|ds?port|dp"
EXPORTER = r"mpls_\d+|eng|exid|(export_)?sysid|cnt"  # what nfdump says of a flow's router
SERVER_NAME = "(requested_)?server_name|sni"
# Hexadecimal, though most values happen to hold digits alone.
FLAG_BYTES = "tcp_flags(_ts|_tc)?"

FLOW_START = "flow_start|(flow_)?start_?time|stime|(t_)?first(_seen)?|time_flow_start(_[mn]s)?"
TIME_OF_DAY = "time|(uhr)?zeit|hora|heure|ora|tijd|klo"
TIME = (
    r"(event_|local_|unix_|utc_|epoch_|elapsed_|sample_)?"
    rf"(time_?stamp|date_?time|ts|date|epoch|elapsed|datum|fecha|{TIME_OF_DAY})"
    r"(_(utc|gmt|local|unix|epoch|s|sec|seconds|ms|us|ns|min|h)(_\d+)*)?"
)
TIME_LIKE = (
    r".*(time|stamp|date|epoch).*|column_[12]"
    r"|(.*_)?(ts|t|at|start|end|seen|created|updated|changed)(_.*)?"
)
# When a message was made, as against when a meter was reset or a device installed.
MESSAGE_TIME = r"last_(seen|changed|updated?)|t|dt|when|.*_(at|ts)"
# The columns of a time that is spread over several, from the year down.
TIME_FIELDS = (
    *("year|yr|yyyy|jahr", "month|mo|mnth|mm|monat", "day|dy|dd|day_of_month|tag"),
    *("hour|hr|hh|hour_of_day|stunde", "minute|min|mn", "second|sec|ss"),
)
CALENDAR = (
    "year|yr|month|mnth|mon|quarter|season|week|wk|day|hour|hr|minute|second|dow|doy|(is_)?week_?(day|end)"
    "|(day|month)_?name|(hour|day|week|month)_?of_?(day|week|month|year)|week_(no|num|number)"
    "|jahr|monat|woche|wochentag|stunde"
)

_CORE_THINGS = "device|dev|node|mote|machine|asset|equipment|station|host|turbine|vehicle"
THINGS = "sensor|unit|pump|meter|motor|engine|inverter|tag|entity|thing|client|logger|probe|server"
PLACES = "gateway|gw|site|plant|room|location|building"
_NAMING = "_?(id|name|no|nr|num|number|serial|eui|key|code|uuid|label)"
_DEVICE_NAMES = "friendly_name|serial(_number|_no)?|mac(_addr(ess)?)?|imei|topic|bn"
SURE_DEVICE = f"(.*_)?({_CORE_THINGS}){_NAMING}|{_CORE_THINGS}"
LIKELY_DEVICE = f"(.*_)?({THINGS}){_NAMING}|{_DEVICE_NAMES}"
SOME_PLACE = f"({PLACES}){_NAMING}"

# In a long table, one column says what was measured and another holds the value.
VALUE = "(.*_)?value|val|v|state|reading|result|wert|valor|valeur"
SURE_METRIC = "(metric|field|variable|parameter|param|measure|measurand|quantity)(_(name|id|code))?"
LIKELY_METRIC = (
    "(.*_)?(measurement|sensor|signal|channel|point|property|attribute|tag|type|kind|key|name|series)"
    "(_?(name|id|type))?"
)
INFLUXDB_FIELD = "_field"
SERIES = "entity_id|statistic_id|topic"

ID = r"(.*_)?(id|uid|uuid|guid)|(flow|row|record|session|msg|message)id"
CODED_STATE = r"(.*_)?(state|status|mode|error|event|fault|alarm|type|function|can|phase)_id"
ROW_NUMBER = (
    r"index|idx|row|no|nr|seq|sequence|unnamed_0|index_level_0|pcap_cnt"
    r"|(row|line|record|sample|seq|sequence)_(no|nr|num|number|index)"
)

VERDICT = (
    r"(is_?)?(label(s|led|ed)?|anomal(y|ous)|attack|outlier|malicious|intrusion)|normal_attack"
    r"|(att|atk|attack|anom|anomaly|outlier|intrusion)_?(flag|flg|indicator)"
)
LABEL = (
    rf"{VERDICT}|.*labels?|label_.*|ground_?truth|y_true|change_?point|alerted"
    r"|(anomaly|attack|intrusion|threat)_?(cat|category|type|class|name|flag)"
)
KIND = "(fault_|failure_|traffic_)?(type|class|(sub_?)?category)"
OUTCOME = "(fault_|failure_)?class|target|outcome|classification|(attack|anomaly)_.*"

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
_UNIT_IN_NAME = re.compile(r"\s*[\[(].*[\])]$")


def is_named(name: str, pattern: str) -> bool:
    """Whether the name, or its last dotted part, matches once it is in snake case."""
    return any(map(re.compile(pattern).fullmatch, _spellings(name)))


def snake_case(name: str) -> str:
    """`Wifi.LinkCount` as `wifi_link_count`."""
    return "_".join(_WORD.findall(name)).lower()


@lru_cache(maxsize=2048)
def _spellings(name: str) -> set[str]:
    return {snake_case(_UNIT_IN_NAME.sub("", name)), snake_case(name.rpartition(".")[2])}
