# The short number that stands for a cut.

from libc.math cimport fabs, floor, isfinite, log10, pow
from libc.stdio cimport snprintf
from libc.stdlib cimport strtod


cdef inline double decimal(double digits, int exponent) noexcept nogil:
    """The float nearest to digits * 10**exponent, which therefore prints as that."""
    cdef char text[48]
    cdef double power = 1.0
    if -22 <= exponent <= 22:  # both operands are exact, so there is one rounding
        for _ in range(abs(exponent)):
            power *= 10.0
        return (digits * power if exponent >= 0 else digits / power) + 0.0
    snprintf(text, 48, "%.0fe%d", digits, exponent)
    return strtod(text, NULL) + 0.0


cdef inline bint separates(double x, double below, double above) noexcept nogil:
    # NumPy and SQL compare a float32 column in float32, where x must not round up to `above`.
    if fabs(above) < 3e38 and fabs(x) < 3e38 and <float>above == above and <float>x == above:
        return False
    return below <= x < above and isfinite(x)


cdef inline double short_threshold(
    double cut, double below, double above, double resolution
) noexcept nogil:
    """The cut, rounded up or down to the fewest digits that keep it in [below, above), and near.

    Near is within one step of the column's resolution, or a tenth of the gap if that is more.
    """
    cdef double digits, near, far, gap = above - below
    cdef int exponent, leading
    if cut == 0 or not isfinite(cut):
        return cut + 0.0
    if not isfinite(gap):  # a cut mostly lies midway
        gap = 2 * min(cut - below, above - cut)
    # The trifle allows for a cut that was rounded to float32.
    cdef double reach = max(resolution, gap / 10 if isfinite(gap) else 0.0) + fabs(cut) * 2e-7
    leading = <int>floor(log10(fabs(cut)))
    exponent = max(leading, 0)  # whole numbers come first: `visits > 0`, not `visits > 0.5`
    while exponent > max(leading - 15, -300):
        digits = floor(cut / pow(10.0, exponent))
        near, far = decimal(digits, exponent), decimal(digits + 1, exponent)
        # A cut is often a midpoint, give or take a float32 rounding; the lower number wins then.
        if far - cut < (cut - near) * 0.999:
            near, far = far, near
        if fabs(near - cut) <= reach and separates(near, below, above):
            return near
        if fabs(far - cut) <= reach and separates(far, below, above):
            return far
        exponent -= 1
    return cut if separates(cut, below, above) or not isfinite(below) else below
