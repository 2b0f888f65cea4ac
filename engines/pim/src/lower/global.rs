//! The map of global memory: constants, inputs, outputs, and then the slots.

use kiln_pim_machine::bundle::Region;
use kiln_pim_model::graph::Port;

use crate::frames::region;
use crate::layout::{Role, Tile};
use crate::quantise::network::{Network, ValueId};
use crate::realise::{Global, Slot};

pub(crate) struct GlobalMap {
    pub inputs: Vec<Region>,
    pub outputs: Vec<Region>,
    slots: Vec<u64>,
    pub bytes: u64,
}

impl GlobalMap {
    pub(crate) fn new(network: &Network, constant_bytes: usize, slots: &[Slot]) -> Self {
        let mut bytes = constant_bytes as u64;
        let mut reserve = |length: usize| {
            let address = bytes.next_multiple_of(4);
            bytes = address + length as u64;
            address
        };
        let mut place = |(port, value): &(Port, ValueId)| {
            let value = &network.values[*value];
            region(
                port,
                value,
                reserve(value.elements() * value.element.bytes()),
            )
        };
        let inputs = network.inputs.iter().map(&mut place).collect();
        let outputs = network.outputs.iter().map(&mut place).collect();
        let slots = slots.iter().map(|slot| reserve(slot.bytes)).collect();
        Self {
            inputs,
            outputs,
            slots,
            bytes,
        }
    }

    pub(crate) fn address(&self, tile: Tile, location: Global) -> u64 {
        match (location, tile.role) {
            (Global::Slot(slot), _) => self.slots[slot.index()],
            (Global::Home, Role::Constant { address, .. }) => address as u64,
            (Global::Home, Role::Input { port, offset }) => {
                self.inputs[port].address + offset as u64
            }
            (Global::Home, Role::Output { port, offset }) => {
                self.outputs[port].address + offset as u64
            }
            (Global::Home, Role::Plain | Role::Sum) => {
                unreachable!("only constants, inputs and outputs have homes")
            }
        }
    }
}
