mod log;
mod token;
mod vectors;
