FLAG = False


def turn_on():
    global FLAG
    FLAG = True
