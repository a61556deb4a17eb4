"""Small business and control problems, written as their owners would write them, each with an expert.

Settings are chosen on `TUNING`. `KEPT_OUT` has one more problem from each field, and serves only to report.
`TRAPS` are three more to tune on, each written to make a learner fail in one way.
"""

from benchmarks.problems import (
    batch_reactor,
    battery,
    drone,
    gas_header,
    heat_pump,
    hedging,
    home_battery,
    inventory,
    liquidation,
    maintenance,
    seats,
    trucks,
    warehouse,
)
from benchmarks.problems.kept_out import KEPT_OUT
from benchmarks.problems.problem import Problem

__all__ = ["KEPT_OUT", "TRAPS", "TUNING", "Problem"]

TUNING = {
    # operations
    "inventory": Problem(inventory.InventoryEnv, inventory.expert, terminates=False, episodes=100),
    "maintenance": Problem(maintenance.PressShop, maintenance.expert, terminates=False, episodes=40),
    # energy
    "battery": Problem(battery.BatteryArbitrageEnv, battery.expert, terminates=False, episodes=60),
    "heat_pump": Problem(heat_pump.House, heat_pump.expert, terminates=False, episodes=300),
    # process control
    "gas_header": Problem(gas_header.GasHeader, gas_header.expert, terminates=False, episodes=400),
    "batch_reactor": Problem(batch_reactor.BatchReactor, batch_reactor.expert, terminates=True, episodes=300),
    # finance
    "liquidation": Problem(liquidation.Liquidation, liquidation.expert, terminates=True, episodes=1000),
    "hedging": Problem(hedging.ShortCallHedge, hedging.expert, terminates=True, episodes=400),
    # navigation
    "warehouse": Problem(warehouse.PickerRobot, warehouse.expert, terminates=True, episodes=300),
    "drone": Problem(drone.StationKeeping, drone.expert, terminates=True, episodes=30),
}

TRAPS = {
    "home_battery": Problem(home_battery.HomeBattery, home_battery.expert, terminates=False, episodes=60),
    "seats": Problem(seats.Seats, seats.expert, terminates=True, episodes=400),
    "trucks": Problem(trucks.Trucks, trucks.expert, terminates=True, episodes=300, constants=False),
}
