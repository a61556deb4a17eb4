"""The problems kept out of tuning. Whoever chooses settings should neither read them nor train on them."""

from benchmarks.problems.kept_out import air_cargo, fermenter, ferry, microgrid, treasury
from benchmarks.problems.problem import Problem

KEPT_OUT = {
    "air_cargo": Problem(air_cargo.CargoBooking, air_cargo.expert, terminates=True, episodes=400),
    "microgrid": Problem(microgrid.IslandGrid, microgrid.expert, terminates=False, episodes=60),
    "fermenter": Problem(fermenter.FedBatch, fermenter.expert, terminates=True, episodes=160),
    "treasury": Problem(treasury.CashDesk, treasury.expert, terminates=False, episodes=200),
    "ferry": Problem(ferry.RiverFerry, ferry.expert, terminates=True, episodes=300),
}
