"""What a simulation found."""

from dataclasses import dataclass, field

import numpy as np
from sklearn.metrics import roc_auc_score

from fedgrav.federation.figures import ProfileFigures
from fedgrav.numerics.compiled import Array
from fedgrav.pipeline.incidents import Incident


@dataclass(frozen=True)
class Figures:
    """On rows that a gateway had not learnt. None where no rows allow the figure."""

    auc: float | None = None
    recall: float | None = None
    false_alarms: float | None = None
    alarms: float | None = None  # the share of all rows, labelled or not
    incidents: int | None = None  # in streams
    false_incidents: int | None = None  # those that hold no row labelled as an attack
    scores: Array | None = field(default=None, compare=False, repr=False)  # for the report

    @classmethod
    def of(cls, scores: Array, is_attack: Array, is_normal: Array) -> "Figures":
        """A row that got no score, since its device was warming up, raised no alarm."""
        if np.isnan(scores).all():
            return cls()
        given, scores, labelled = scores, np.nan_to_num(scores), is_attack | is_normal

        def alarmed(rows: Array) -> float | None:
            return float(np.mean(scores[rows] > 0.5)) if rows.any() else None

        has_both = is_attack.any() and is_normal.any()
        auc = float(roc_auc_score(is_attack[labelled], scores[labelled])) if has_both else None
        alarms = float(np.mean(scores > 0.5))
        return cls(auc, alarmed(is_attack), alarmed(is_normal), alarms, scores=given)


@dataclass(frozen=True)
class Assessment:
    """How one gateway fares on its own, and with the fleet's model."""

    rows_learnt: int
    rows_tested: int
    alone: Figures
    federated: Figures
    confusion: dict[str, dict[str, int]]  # by true class, then by the classifier's name for it
    kept_home: dict[str, int]  # the classes with too few rows to leave the gateway
    incidents: list[Incident]


@dataclass(frozen=True)
class Round:
    """One exchange with every gateway."""

    answered: int
    failures: dict[str, str]
    profiles: tuple[ProfileFigures, ...]


@dataclass
class Results:
    """All that the server heard. `bytes_up` is each gateway's largest summary."""

    gateways: dict[str, Assessment] = field(default_factory=dict)
    bytes_up: dict[str, int] = field(default_factory=dict)
    rounds: list[Round] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    suspects: dict[str, str] = field(default_factory=dict)
