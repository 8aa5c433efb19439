//! The boundary that keeps secrets out of everything Stanch stores or sends.
