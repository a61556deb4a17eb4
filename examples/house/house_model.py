"""A house with electric heating, standing in for a model from Modelica or Simulink. To make House.fmu of it:

pythonfmu build -f examples/house/house_model.py -d examples/house
"""

from pythonfmu import Fmi2Causality, Fmi2Slave, Fmi2Variability, Real


class House(Fmi2Slave):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.T_start, self.loss, self.capacity = 20.0, 0.25, 4.0  # degC, kW/K, kWh/K
        self.power, self.T_out = 0.0, 5.0  # kW, degC
        self.T_room, self.hour, self.price = 20.0, 0.0, 0.1
        for name in "T_start", "loss", "capacity":
            self.register_variable(Real(name, causality=Fmi2Causality.parameter, variability=Fmi2Variability.fixed))
        for name in "power", "T_out":
            self.register_variable(Real(name, causality=Fmi2Causality.input))
        for name in "T_room", "hour", "price":
            self.register_variable(Real(name, causality=Fmi2Causality.output))

    def exit_initialization_mode(self):
        self.T_room = self.T_start

    def do_step(self, time, step):
        self.T_room += step / 3600 * (self.power - self.loss * (self.T_room - self.T_out)) / self.capacity
        self.price = 0.4 if 16 <= self.hour < 20 else 0.1  # of the step that has just passed
        self.hour = (time + step) / 3600 % 24
        return True
