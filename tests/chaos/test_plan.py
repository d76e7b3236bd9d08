"""The plan is the seed's alone, and leaves no fault out."""

import unittest
from itertools import islice

from .plan import LANE_FAULTS, OPENING_ROUNDS, SHARED_FAULTS, Strike, rounds


def strikes(seed: int, lanes: list[str], count: int) -> list[Strike]:
    return [strike for each in islice(rounds(seed, lanes), count) for strike in each]


class Plan(unittest.TestCase):
    def test_a_seed_gives_the_same_strikes_beside_any_other_lane(self) -> None:
        alone = strikes(7, ["mysql"], 50)
        beside = strikes(7, ["postgres", "mysql"], 50)
        self.assertEqual(alone, [strike for strike in beside if strike.lane != "postgres"])
        self.assertNotEqual(alone, strikes(8, ["mysql"], 50))

    def test_the_shortest_run_has_every_fault(self) -> None:
        for seed in range(20):
            faults = [strike.fault for strike in strikes(seed, ["mysql"], OPENING_ROUNDS)]
            self.assertCountEqual(faults, LANE_FAULTS + SHARED_FAULTS)

    def test_a_steady_lane_gets_every_fault_that_leaves_its_process_alive(self) -> None:
        faults = {strike.fault for strike in strikes(1, ["mysql-steady"], 200)}
        spared = {str(fault) for fault in {*LANE_FAULTS, *SHARED_FAULTS} - faults}
        self.assertEqual(
            spared, {"kill rowferry", "zombie rowferry", "rival rowferry", "kill at EndTxn"}
        )
