mod token;
mod vectors;
