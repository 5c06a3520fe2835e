#pragma once

// Elementary functions that give the same bits on every platform, which the C library's do not. They use only
// operations that IEEE 754 rounds exactly, and are within a few units in the last place of the true value.

namespace dunnock::base {

double exp(double x);

double log(double x);

/// For a base of 0 or more. The error grows with the result's exponent: about |y log x| units in the last place.
double pow(double x, double y);

struct SinCos {
  double sin = 0;
  double cos = 1;
};

/// Within 3e-16 for angles up to 8e8 radians. Beyond that the error grows with the angle.
SinCos sincos(double angle);

}  // namespace dunnock::base
