//! Git hosts and signers behind one interface.
