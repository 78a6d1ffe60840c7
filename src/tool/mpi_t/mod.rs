//! What tools can see through MPI_T: variables and events, by category. The control variables are `config::ALL`.

mod events;
mod performance;

pub use events::{
    Callback, Elements, Event, Occurrence, Registration, Safety, announce, is_listening, listen, stop_listening,
};
pub use performance::{Measurement, Variable, VariableClass};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Category {
    All,
    Settings,
    Queues,
    Objects,
    Errors,
}

impl Category {
    pub const ALL: [Self; 5] = [Self::All, Self::Settings, Self::Queues, Self::Objects, Self::Errors];

    pub fn name_and_help(self) -> (&'static str, &'static str) {
        match self {
            Self::All => ("tercet", "Every other category."),
            Self::Settings => ("settings", "The TERCET_* settings."),
            Self::Queues => ("queues", "Messages and operations that are waiting."),
            Self::Objects => ("objects", "The objects that the program holds handles to."),
            Self::Errors => ("errors", "Calls that failed."),
        }
    }

    pub fn parent(self) -> Option<Self> {
        (self != Self::All).then_some(Self::All)
    }
}
