"""The report of a run whose nodes kept their rows, so that the server has only their figures."""

from fedgrav.federation.server.rounds import FleetState
from fedgrav.pages import federation
from fedgrav.pages.field_map import field_maps
from fedgrav.pages.page import Page, Section, Table, Verdict
from fedgrav.simulation import curves
from fedgrav.simulation.results import Results
from fedgrav.simulation.tables import gateway_rows
from fedgrav.text import counted


def remote_page(results: Results, state: FleetState) -> Page:
    headline = f"{counted(len(state.summaries), 'gateway')} federated"
    if results.failures:
        headline += f", and {len(results.failures):,} failed in some round"
    detail = "Rows and incidents stay at each node. To see them, run `fedgrav detect` there."
    headings, *rows = gateway_rows(results, len(results.gateways))
    lead = "Each gateway alone → federated, on rows that it had not learnt."
    return Page(
        title="a run on Flower's deployment engine",
        verdict=Verdict("bad" if results.failures else "waiting", headline, detail),
        warnings=results.notices(),
        sections=[
            *curves.sections(results),
            Section("Gateways", lead, [Table("All that answered to the end", headings, rows)]),
            federation.section(field_maps(state, {})),
        ],
    )
