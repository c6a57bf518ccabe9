"""The report of a run whose nodes kept their rows, so that the server has only their figures."""

from fedgrav.federation.server.rounds import FleetState
from fedgrav.pages import federation
from fedgrav.pages.field_map import field_maps
from fedgrav.pages.page import HeatMap, Page, Section, Verdict
from fedgrav.simulation import conclusions, curves
from fedgrav.simulation.results import Results
from fedgrav.text import counted


def remote_page(results: Results, state: FleetState) -> Page:
    headline = f"{counted(len(state.summaries), 'gateway')} federated"
    if results.failures:
        headline += f", and {len(results.failures):,} failed in some round"
    detail = "Rows and incidents stay at each node. To see them, run `fedgrav detect` there."
    lead = "Alone → federated, on rows not yet learnt, for all that answered to the end."
    table = conclusions.gateway_table(results)
    return Page(
        title="a run on Flower's deployment engine",
        verdict=conclusions.conclusion([], results),
        second_verdict=Verdict("bad" if results.failures else "waiting", headline, detail),
        warnings=results.notices(),
        heat_map=HeatMap("gateway"),
        views=conclusions.gateway_views(table),
        sections=[
            *curves.sections(results),
            Section("Every gateway", lead, [table]),
            federation.section(field_maps(state, {})),
        ],
    )
