//! The built-in rules, which name a fault's cause without a model.

use stanch_api::SignalClass;

/// Whether an incident of this class is investigated with no model and no budget.
pub fn covers(class: SignalClass) -> bool {
    class != SignalClass::Other
}
