"""The kinds of frame that the test runners' jobs send, beside the sandbox's own."""

SUMMARY = b"S"
UNSTORABLE = b"U"  # a reference's result that no stored bytes can vouch for, such as NaN
DIFFERENT = b"X"  # texts: the actual value, the expected one, a remark
CALL = b"C"  # from the tester: a pickled call, or its last piece, which only the program loads
KEPT = b"K"  # the number and the marker of a result that is not plain data
