//! How much of a chip's energy its config gives a basis for.

use super::Target;

impl Target {
    /// Whether the crossbars or their ADCs, which take most of an mvmul's energy, have a figure.
    /// If not, a total would leave out what the chip is for.
    pub fn has_power_figures(&self) -> bool {
        let power = &self.chip.core_config.matrix_config.power;
        power.xbar_read_power > 0.0 || power.adc_dynamic_power > 0.0
    }

    /// The parts that compute, hold or move data, and that have no figure.
    pub fn parts_without_power(&self) -> Vec<&'static str> {
        let (core, global) = (&self.chip.core_config, &self.chip.global_memory_config);
        let (power, local) = (&core.power, &core.local_memory_config);
        let vector = power.vector_alu_dynamic_energy
            + power.vector_reg_read_dynamic_energy
            + power.vector_reg_write_dynamic_energy;
        let others = [
            ("vector unit", vector),
            (
                "local memory",
                local.read_dynamic_energy + local.write_dynamic_energy,
            ),
            (
                "global memory",
                global.read_dynamic_energy + global.write_dynamic_energy,
            ),
            ("NoC links", f64::from(self.noc.has_energy())),
        ];
        let parts = self.crossbar_parts().into_iter().chain(others);
        parts
            .filter(|&(_, figure)| figure == 0.0)
            .map(|(name, _)| name)
            .collect()
    }

    /// What the simulator's energy leaves out: the parts that have no figure, and then the
    /// figures that pimsim-nn's rules do not count.
    pub fn energy_omissions(&self) -> Vec<&'static str> {
        let core = &self.chip.core_config;
        let (power, matrix) = (&core.power, &core.matrix_config.power);
        let uncounted = [
            ("dac_static_power", matrix.dac_static_power),
            ("sample_hold_static_power", matrix.sample_hold_static_power),
            ("adc_static_power", matrix.adc_static_power),
            ("shift_adder_static_power", matrix.shift_adder_static_power),
            (
                "input_buffer_static_power",
                matrix.input_buffer_static_power,
            ),
            (
                "input_buffer_dynamic_power",
                matrix.input_buffer_dynamic_power,
            ),
            (
                "output_buffer_static_power",
                matrix.output_buffer_static_power,
            ),
            ("controller_static_power", power.controller_static_power),
            ("controller_dynamic_power", power.controller_dynamic_power),
            ("transfer_dynamic_power", power.transfer_dynamic_power),
        ];
        let mut omitted = self.parts_without_power();
        omitted.extend((self.control_pj() == 0.0).then_some("control logic"));
        omitted.extend(
            uncounted
                .into_iter()
                .filter(|it| it.1 > 0.0)
                .map(|(name, _)| name),
        );
        omitted
    }

    /// Each part that an mvmul uses, with its dynamic power.
    fn crossbar_parts(&self) -> [(&'static str, f64); 6] {
        let power = &self.chip.core_config.matrix_config.power;
        [
            ("crossbars", power.xbar_read_power),
            ("DACs", power.dac_dynamic_power),
            ("sample-and-hold", power.sample_hold_dynamic_power),
            ("ADCs", power.adc_dynamic_power),
            ("shift adders", power.shift_adder_dynamic_power),
            ("output buffers", power.output_buffer_dynamic_power),
        ]
    }
}
